//! Puts a program before an engine in this process, and checks the answer.

use std::collections::BTreeSet;

use overtake_array::{Array, DType, Engine, Port, Program, Schedule, Session, SplitMix64};
use overtake_measure::check::{Checked, Checker};
use overtake_measure::{MissingCell, MissingKind};

use crate::Tested;

/// Floats in ±2, integers in ±9, and packed weights over all their range.
pub fn random_arrays(ports: &[Port], random: &mut SplitMix64) -> Vec<Array> {
    let filled = |port: &Port| {
        let mut array = port.zeros();
        let dtype = port.dtype;
        let count = port.shape.iter().product();
        let bytes = array.bytes_mut();
        if dtype.block().is_some() {
            let mut weights = vec![0.0; count];
            // The scales then differ, as those of a real block do.
            weights.chunks_mut(16).for_each(|run| {
                let reach = 0.1 + 2.0 * random.uniform() as f32;
                random.fill_uniform(run, reach);
            });
            dtype.write_run(&weights, bytes);
            return array;
        }
        for at in 0..count {
            let number = match dtype {
                DType::Int | DType::I32 => random.below(19) as f64 - 9.0,
                DType::Bool => random.below(2) as f64,
                DType::U8 => random.below(256) as f64,
                DType::I8 => random.below(256) as f64 - 128.0,
                DType::Int8 | DType::Int4 | DType::Ternary => {
                    dtype.largest() * (2.2 * random.uniform() - 1.1)
                }
                DType::Double => 4.0 * random.uniform() - 2.0,
                _ => (4.0 * random.uniform() as f32 - 2.0).into(),
            };
            dtype.write(bytes, at, number);
        }
        array
    };
    ports.iter().map(filled).collect()
}

pub fn bytes(arrays: &[Array]) -> Vec<&[u8]> {
    arrays.iter().map(Array::bytes).collect()
}

/// One call, with every output first filled with NaN.
pub fn call(session: &mut dyn Session, program: &Program, inputs: &[Array]) -> Tested<Vec<Array>> {
    for (index, input) in inputs.iter().enumerate() {
        session.input(index).copy_from_slice(input.bytes());
    }
    let ports = program.outputs();
    (0..ports.len()).for_each(|index| session.output(index).fill(0xff));
    session.poison([0xff; 4])?;
    session.call()?;
    let read = |(index, port): (usize, &Port)| {
        Array::from_bytes(port.dtype, &port.shape, session.output(index))
    };
    Ok(ports.iter().enumerate().map(read).collect())
}

/// Checks two calls, and a third after a reset. Returns what was checked, and the stages' words.
pub fn agree(
    engine: &mut dyn Engine,
    program: &Program,
    schedule: &Schedule,
) -> Tested<(Checked, Vec<String>)> {
    let mut random = SplitMix64::new(7);
    let first = random_arrays(&program.residents(), &mut random);
    let mut session = engine.open(program, &bytes(&first), schedule)?;
    let checker = Checker::new(program, bytes(&first));
    let mut checked = Checked::default();
    for calls in if program.updates().is_empty() { &[2][..] } else { &[2, 1] } {
        if checked.calls > 0 {
            session.reset(&bytes(&first))?;
        }
        let mut made = Vec::new();
        for _ in 0..*calls {
            let inputs = random_arrays(&program.fresh(), &mut random);
            let outputs = call(&mut *session, program, &inputs)?;
            made.push((inputs, outputs));
        }
        let slots: Vec<_> = made.iter().map(|(given, got)| (bytes(given), bytes(got))).collect();
        checked += checker.judge(&slots)?;
    }
    Ok((checked, session.setup().stages))
}

/// What the check let pass among many programs, other than by their bounds.
#[derive(Debug, Default)]
pub struct Excuses {
    checked: Checked,
    runs: u32,
    unverifiable: u32,
}

impl Excuses {
    /// As [`agree`], but a program that its precision cannot check is only counted.
    pub fn agree(
        &mut self,
        engine: &mut dyn Engine,
        program: &Program,
        schedule: &Schedule,
    ) -> Tested<Vec<String>> {
        self.runs += 1;
        match agree(engine, program, schedule) {
            Ok((checked, stages)) => {
                self.checked += checked;
                Ok(stages)
            }
            Err(e)
                if e.downcast_ref().is_some_and(|missing: &MissingCell| {
                    missing.kind == MissingKind::Unverifiable
                }) =>
            {
                self.unverifiable += 1;
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    /// At most one call in 50 needed trials of rounding, and one run in 50 could not be checked.
    #[track_caller]
    pub fn assert_rare(&self) {
        println!("{self:?}");
        assert!(self.checked.widened * 50 <= self.checked.calls, "{self:?}");
        assert!(self.unverifiable * 50 <= self.runs, "{self:?}");
    }
}

/// Under each schedule that it offers. Returns the words for every stage that ran.
pub fn all_agree(engine: &mut dyn Engine, programs: &[Program]) -> Tested<BTreeSet<String>> {
    let mut excuses = Excuses::default();
    let mut stages = BTreeSet::new();
    for (index, program) in programs.iter().enumerate() {
        for schedule in engine.schedules(program) {
            let words = excuses.agree(engine, program, &schedule);
            stages.extend(words.map_err(|error| {
                format!("program {index} in {}, {schedule:?}: {error}", program.precision())
            })?);
        }
    }
    excuses.assert_rare();
    Ok(stages)
}

/// Under the default schedule. Returns the words for the first stage of each.
pub fn first_agrees(engine: &mut dyn Engine, programs: &[Program]) -> Tested<Vec<String>> {
    let mut excuses = Excuses::default();
    let mut firsts = Vec::new();
    for (index, program) in programs.iter().enumerate() {
        let stages = excuses.agree(engine, program, &Schedule::default());
        let stages =
            stages.map_err(|e| format!("program {index} in {}: {e}", program.precision()))?;
        let first = stages.into_iter().find(|words| !words.starts_with("wave of "));
        firsts.push(first.unwrap_or_default());
    }
    excuses.assert_rare();
    Ok(firsts)
}
