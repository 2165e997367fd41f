//! The reference as an engine, timed like any other: stored formats in, stored formats out.

use overtake_array::DType::{self, Double, Half};
use overtake_array::{
    Array, Engine, EngineError, EngineRole, Identity, Port, Program, Schedule, Session,
};

use super::{Reference, working_bytes};
use crate::narrow_weights::{is_narrow, stay_packed};

/// The reference engine. It is Overtake's own, and not X_eTaL's.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Evaluator {}

impl Engine for Evaluator {
    fn identity(&self) -> Identity {
        let mut identity = Identity::default();
        identity.library = "Overtake's own f64 reference, not X_eTaL's".to_owned();
        identity.role = Some(EngineRole::Reference);
        identity.take_narrow_ints();
        for dtype in [Half, Double].into_iter().chain(DType::PACKED) {
            let words =
                if dtype == Double { "f64".to_owned() } else { format!("{dtype} widened to f64") };
            identity.formats.insert(dtype.to_string(), words);
        }
        identity
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        let cost = program.cost();
        let keeps = stay_packed(program);
        let held = |port: &Port| match keeps && is_narrow(port) {
            true => port.bytes(),
            false => 8 * program.node(port.value).elements(),
        };
        Ok(working_bytes(program)
            + program.residents().iter().map(held).sum::<usize>() as u64
            + cost.fresh_bytes
            + cost.output_bytes)
    }

    fn schedules(&self, _program: &Program) -> Vec<Schedule> {
        let mut schedule = Schedule::default();
        schedule.threads = Some(1);
        vec![schedule]
    }

    fn open(
        &mut self,
        program: &Program,
        residents: &[&[u8]],
        _schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        Ok(Box::new(Evaluation {
            reference: Reference::owning(program, residents),
            inputs: program.fresh().iter().map(Port::zeros).collect(),
            outputs: program.outputs().iter().map(Port::zeros).collect(),
        }))
    }
}

struct Evaluation {
    reference: Reference<'static>,
    inputs: Vec<Array>,
    outputs: Vec<Array>,
}

impl Session for Evaluation {
    fn input(&mut self, index: usize) -> &mut [u8] {
        self.inputs[index].bytes_mut()
    }

    fn output(&mut self, index: usize) -> &mut [u8] {
        self.outputs[index].bytes_mut()
    }

    fn call(&mut self) -> Result<(), EngineError> {
        let ports = self.reference.program.outputs();
        let wanted: Vec<_> = ports.iter().map(|port| port.value).collect();
        let fresh: Vec<&[u8]> = self.inputs.iter().map(Array::bytes).collect();
        let results = self.reference.advance(&fresh, &wanted, &mut |_, _| {});
        for (output, result) in self.outputs.iter_mut().zip(results) {
            result.narrow(output.dtype(), output.bytes_mut());
        }
        Ok(())
    }

    fn reset(&mut self, residents: &[&[u8]]) -> Result<(), EngineError> {
        self.reference.reset(residents);
        Ok(())
    }
}
