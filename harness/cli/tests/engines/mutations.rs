//! Right answers, spoiled in a dozen ways, for each workload and precision. `--nocapture` shows how
//! many of each kind were caught.

use std::collections::BTreeMap;

use overtake_array::Precision::{F16, F32, F64};
use overtake_array::{Array, DType, Engine, Point, Port, Precision, Program, Schedule, SplitMix64};
use overtake_array::{Workload, ir};
use overtake_baselines::Blas;
use overtake_measure::check::{Checker, tolerance};
use overtake_testing::{bytes, call};

use crate::support::Tested;

const CALLS: usize = 3;

/// A change exceeds rounding if it is this many tolerances of the output's typical magnitude.
const CLEAR_CHANGE: f64 = 16.0;

const KINDS: [&str; 12] = [
    "one element zeroed",
    "one element off by a tenth",
    "one element's sign",
    "one row zeroed",
    "two rows swapped",
    "one column zeroed",
    "one column off by a tenth",
    "one call scaled",
    "shifted by one element",
    "a stale output",
    "a lower precision",
    "a dropped term",
];

/// A workload's calls in one precision.
struct Case {
    program: Program,
    residents: Vec<Array>,
    inputs: Vec<Vec<Array>>,
}

fn converted(arrays: &[Array], ports: &[Port]) -> Tested<Vec<Array>> {
    let one = |(array, port): (&Array, &Port)| {
        if array.dtype() == port.dtype {
            return Ok(array.clone());
        }
        let mut converted = port.zeros();
        converted.convert_from(array).map_err(|_| "it does not fit")?;
        Ok(converted)
    };
    arrays.iter().zip(ports).map(one).collect()
}

impl Case {
    fn new(workload: &dyn Workload, point: &Point, precision: Precision) -> Tested<Self> {
        let unspoiled = workload.program(point)?;
        let program = unspoiled.clone().with_precision(precision)?;
        let mut random = SplitMix64::new(11);
        let mut inputs = Vec::new();
        for _ in 0..CALLS {
            let mut drawn: Vec<Array> = unspoiled.fresh().iter().map(Port::zeros).collect();
            workload.draw(point, &mut random, &mut drawn);
            inputs.push(converted(&drawn, &program.fresh())?);
        }
        let residents = converted(&workload.residents(point)?, &program.residents())?;
        Ok(Self { program, residents, inputs })
    }

    /// By call, what `blas` makes of `program` on these inputs.
    fn run(&self, program: &Program) -> Tested<Vec<Vec<Array>>> {
        let mut engine = Blas::default();
        let mut session = engine.open(program, &bytes(&self.residents), &Schedule::default())?;
        self.inputs.iter().map(|inputs| call(&mut *session, program, inputs)).collect()
    }

    fn passes(&self, outputs: &[Vec<Array>]) -> Result<u32, String> {
        let calls =
            self.inputs.iter().zip(outputs).map(|(given, made)| (bytes(given), bytes(made)));
        let checker = Checker::new(&self.program, bytes(&self.residents));
        checker
            .judge(&calls.collect::<Vec<_>>())
            .map(|c| c.widened)
            .map_err(|missing| missing.reason)
    }

    /// The program without one term of its last sum of floats.
    fn without_a_term(&self) -> Option<Program> {
        let needed = self.program.needed_for(&[self.program.outputs().last()?.value]);
        let is_sum = |at: &usize| {
            let node = &self.program.nodes()[*at];
            let is_binary = matches!(node.op, ir::Op::Binary { function: ir::Binary::Add, .. });
            needed[*at] && node.dtype != DType::Int && is_binary
        };
        let last = (0..needed.len()).rfind(is_sum)?;
        let edited = self.program.edited(|value, op| {
            // The larger of two terms is their sum without the other.
            if let ir::Op::Binary { function, .. } = op
                && value.0 == last
            {
                *function = ir::Binary::Max;
            }
        });
        edited.ok()
    }

    /// `None` where the kind does not apply.
    fn spoiled(
        &self,
        kind: &str,
        right: &[Vec<Array>],
        seed: u64,
    ) -> Tested<Option<Vec<Vec<Array>>>> {
        if kind == "a dropped term" {
            return self.without_a_term().map(|program| self.run(&program)).transpose();
        }
        let mut random = SplitMix64::new(seed);
        let mut outputs = right.to_vec();
        let nth = 1 + random.below(CALLS - 1);
        let output = random.below(right[nth].len());
        let array = &mut outputs[nth][output];
        let mut cells = numbers(array);
        let length = cells.len() / array.shape().first().unwrap_or(&1);
        let at = random.below(cells.len());
        let row = at / length * length;
        let mut column = (at % length..cells.len()).step_by(length);
        let bits = if array.dtype() == DType::Double {
            23
        } else if array.dtype() == DType::Half {
            3
        } else {
            7
        };
        match kind {
            "one element zeroed" => cells[at] = 0.0,
            "one element off by a tenth" => cells[at] *= 1.1,
            "one element's sign" => cells[at] = -cells[at],
            "one row zeroed" => cells[row..row + length].fill(0.0),
            "two rows swapped" if cells.len() > length => {
                let other = (row + length) % cells.len();
                (0..length).for_each(|nth| cells.swap(row + nth, other + nth));
            }
            "one column zeroed" => column.by_ref().for_each(|at| cells[at] = 0.0),
            "one column off by a tenth" => column.by_ref().for_each(|at| cells[at] *= 1.1),
            "one call scaled" => {
                let factor = 1.0 + 2.0 * CLEAR_CHANGE * tolerance(self.program.precision());
                cells.iter_mut().for_each(|x| *x *= factor);
            }
            "shifted by one element" => cells.rotate_left(1),
            "a stale output" => cells = numbers(&right[nth - 1][output]),
            "a lower precision" => {
                cells.iter_mut().for_each(|x| *x = f64::from_bits(x.to_bits() & !0 << (52 - bits)));
            }
            _ => return Ok(None),
        }
        let dtype = array.dtype();
        cells.into_iter().enumerate().for_each(|(at, x)| dtype.write(array.bytes_mut(), at, x));
        Ok(Some(outputs))
    }
}

fn numbers(array: &Array) -> Vec<f64> {
    (0..array.shape().iter().product()).map(|at| array.dtype().read(array.bytes(), at)).collect()
}

/// The largest change, as a share of its array's root mean square. Ids may swap at a near tie in
/// f16, so there only the floats beside them count.
fn change(right: &[Vec<Array>], spoiled: &[Vec<Array>], precision: Precision) -> f64 {
    let pairs = right.iter().flatten().zip(spoiled.iter().flatten());
    let pairs = pairs.filter(|(right, _)| right.dtype() != DType::Int || precision != F16);
    let per_output = pairs.map(|(right, spoiled)| {
        let right = numbers(right);
        let typical = (right.iter().map(|x| x * x).sum::<f64>() / right.len() as f64).sqrt();
        let changes = right.iter().zip(numbers(spoiled)).map(|(a, b)| (a - b).abs() / typical);
        changes.fold(0.0, f64::max)
    });
    per_output.fold(0.0, f64::max)
}

#[test]
fn every_corruption_beyond_rounding_is_caught() -> Tested {
    // By precision and kind: how many changed the answer, and how many of those were caught.
    let mut counts: BTreeMap<(String, &str), [u32; 2]> = BTreeMap::new();
    let mut escaped = Vec::new();
    let mut unchecked = Vec::new();
    for workload in overtake_workloads::all() {
        let about = workload.about();
        let is_modest = |point: &&Point| {
            workload.program(point).is_ok_and(|program| program.cost().operations < 8_000_000)
        };
        let modest = about.awkward.iter().filter(is_modest).filter(|point| point.batch() < 1100);
        let Some(point) = modest.max_by_key(|point| point.batch()) else {
            assert_eq!(about.name, "gpt2", "only that one needs a file");
            continue;
        };
        for precision in [F16, F32, F64] {
            let case = Case::new(&*workload, point, precision)?;
            let right = case.run(&case.program)?;
            if let Err(reason) = case.passes(&right) {
                assert!(reason.starts_with("cannot be checked"), "{}: {reason}", about.name);
                unchecked.push(format!("{} in {precision}", about.name));
                continue;
            }
            for (seed, kind) in (0..).zip(KINDS) {
                let Some(spoiled) = case.spoiled(kind, &right, seed)? else { continue };
                if spoiled
                    .iter()
                    .map(|array| bytes(array))
                    .eq(right.iter().map(|array| bytes(array)))
                {
                    continue;
                }
                let is_caught = case.passes(&spoiled).is_err();
                let count = counts.entry((precision.to_string(), kind)).or_default();
                *count = [count[0] + 1, count[1] + u32::from(is_caught)];
                let change = change(&right, &spoiled, precision);
                if !is_caught {
                    println!(
                        "passed: {kind}, {} in {precision}, a change of {change:.1e}",
                        about.name
                    );
                }
                if !is_caught && change > CLEAR_CHANGE * tolerance(precision) {
                    escaped.push(format!("{kind}, {} in {precision}: {change:.1e}", about.name));
                }
            }
        }
    }
    for ((precision, kind), [tried, caught]) in &counts {
        println!("{precision}, {kind}: {caught} of {tried}");
    }
    assert_eq!(escaped, [""; 0]);
    assert_eq!(unchecked, [""; 0]);
    assert_eq!(counts.len(), 3 * KINDS.len());
    Ok(())
}
