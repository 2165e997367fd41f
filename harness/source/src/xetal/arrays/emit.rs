//! From the operations that were traced to an array program, with only those that its outputs need.

use std::collections::HashSet;

use overtake_array::ir::{Op, Scalar};
use overtake_array::{DType, Precision, Program, Value};

use super::hoist::hoisted;
use super::{Array, Known, Operations};
use crate::dag::Emitter;
use crate::xetal::fault::{Kind, Origin, Tried};

pub(in crate::xetal) struct Lowered {
    pub program: Program,
    /// By the program's values.
    pub origins: Vec<Origin>,
    pub residents: Vec<Known>,
    /// The most often that X_eTaL would do some work which the program does once, and where.
    pub repeats: Option<(usize, Origin)>,
}

impl Lowered {
    pub fn arrays(&self) -> Vec<overtake_array::Array> {
        let each =
            self.program.residents().into_iter().zip(&self.residents).map(|(port, known)| {
                let mut array = port.zeros();
                let cells = known.cells().enumerate();
                if port.dtype == DType::Int {
                    let ints = array.ints_mut();
                    cells.for_each(|(at, cell)| ints[at] = cell as i64);
                } else {
                    let bytes = array.bytes_mut();
                    cells.for_each(|(at, cell)| port.dtype.write(bytes, at, f64::from_bits(cell)));
                }
                array
            });
        each.collect()
    }

    pub fn digest(&self) -> u64 {
        let each: Vec<u64> = self.residents.iter().map(Known::digest).collect();
        xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&each))
    }
}

/// Names that are each used once.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn claim(&mut self, wanted: &str) -> String {
        let mut all =
            (1..).map(|n| if n == 1 { wanted.to_owned() } else { format!("{wanted}.{n}") });
        all.find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}

impl Operations {
    /// Each output comes with the name that it would like, and its origin. Each update is a state, and
    /// what replaces it.
    pub fn emit(
        &mut self,
        outputs: &[(String, Origin, &Array)],
        updates: &[[&Array; 2]],
        precision: Precision,
    ) -> Tried<Lowered> {
        let mut results = Vec::new();
        for &(_, origin, array) in outputs {
            self.graph.origin = origin;
            let value = self.traced(array).and_then(|traced| traced.value(&mut self.graph));
            results.push(value.map_err(|fault| fault.at(origin))?);
        }
        let mut updated = Vec::new();
        for array in updates.as_flattened() {
            updated.push(self.traced(array)?.value(&mut self.graph)?);
        }
        let dag = &self.graph.dag;
        let mut names = Names::default();
        for input in dag.fresh_inputs() {
            if let Op::Input { name, .. } = dag.op(input) {
                names.claim(name);
            }
        }
        // The user reads the outputs' names, so a resident of the same line gives way.
        let titles: Vec<String> = outputs.iter().map(|(name, ..)| names.claim(name)).collect();

        let invalid = |error: overtake_array::ProgramError| Kind::Error.because(error.to_string());
        let mut emitter = Emitter::new(precision);
        let mut origins = Vec::new();
        let mut residents = Vec::new();
        let roots = dag.fresh_inputs().chain(results.iter().chain(&updated).copied());
        let needed = dag.needed(roots, |_| false);
        let repeats = needed.iter().filter_map(|value| self.graph.repeats.get(value).copied());
        let repeats = repeats.max_by_key(|&(times, _)| times);
        let hoisted = hoisted(dag, &needed, &[&results[..], &updated].concat());
        let moved: HashSet<&Value> = hoisted.values().flatten().collect();
        let is_constant = |value: &Value| matches!(dag.op(*value), Op::Constant { .. });
        // A step that has moved up needs its constants before their turn.
        let (constants, arrays): (Vec<_>, Vec<_>) = needed.into_iter().partition(is_constant);
        for value in constants.into_iter().chain(arrays) {
            let mut op = dag.op(value).clone();
            if let Some(of) =
                op.operands().into_iter().find(|of| moved.contains(&value) && !is_constant(of))
            {
                emitter.alias(value, of);
                continue;
            }
            let origin = self.graph.origins[value.0];
            let known = self.graph.residents.get(&value);
            require_fit(&op, known, precision).map_err(|fault| fault.at(origin))?;
            if let (Op::Input { name, .. }, Some(known)) = (&mut op, known) {
                let line = format!("line{}", origin.caller.unwrap_or(origin.place).line);
                *name = names.claim(known.name.as_deref().unwrap_or(&line));
                residents.push(known.clone());
            }
            emitter.define(value, op).map_err(invalid)?;
            origins.push(origin);
            for step in hoisted.get(&value).into_iter().flatten() {
                let mut op = dag.op(*step).clone();
                op.operands_mut()
                    .into_iter()
                    .filter(|of| !is_constant(of))
                    .for_each(|of| *of = value);
                emitter.define(value, op).map_err(invalid)?;
                origins.push(self.graph.origins[step.0]);
            }
        }
        for &[state, value] in updated.as_chunks().0 {
            emitter.update(state, value).map_err(invalid)?;
        }
        let program = emitter.finish(titles.iter().map(String::as_str).zip(results));
        Ok(Lowered { program: program.map_err(invalid)?, origins, residents, repeats })
    }
}

/// A number that became infinite would soon be NaN, and a guard against zero that became zero too.
fn require_fit(op: &Op, known: Option<&Known>, precision: Precision) -> Tried<()> {
    let largest = precision.stored().largest();
    let least = if precision == Precision::F64 { 0.0 } else { f32::MIN_POSITIVE.into() };
    let misfit = match *op {
        Op::Constant { value: Scalar::Float(x) } => {
            Some(x).filter(|x| *x != 0.0 && !(least..=largest).contains(&x.abs()))
        }
        Op::Input { dtype: DType::Float, .. } => known.and_then(|known| known.beyond(largest)),
        _ => None,
    };
    let Some(x) = misfit else { return Ok(()) };
    let within = if x.abs() > largest {
        format!("up to {largest:.1e}")
    } else {
        format!("from {least:.1e}")
    };
    let wider = if x.is_finite() { ", or --precision f64" } else { "" };
    Err(Kind::Error
        .because(format!("{x:e} does not fit {precision}; use a magnitude {within}{wider}")))
}
