//! A runtime as an engine. This one knows a single function, which squares each item:
//!
//!     echo 'u:s_quare := { x -> x * x }' > square.xtl
//!     bench square.xtl --input 'x=f32[batch,64]' --engine-command mine=target/release/examples/runtime

use overtake_array::{Array, Engine, EngineError, Identity, Program, Schedule, Session};

struct Runtime;

struct Square {
    input: Array,
    output: Array,
}

impl Engine for Runtime {
    fn identity(&self) -> Identity {
        let mut identity = Identity::default();
        identity.library = "my runtime 0.1".to_owned();
        identity
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        Ok(program.fresh().iter().chain(&program.outputs()).map(|port| port.bytes() as u64).sum())
    }

    /// A real one would compile `overtake_worker::source_file()` here, for the program's shapes.
    fn open(
        &mut self,
        program: &Program,
        _: &[&[u8]],
        _: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        if overtake_worker::function().as_deref() != Some("u:s_quare") {
            return Err(EngineError::Failed("it knows only u:s_quare".to_owned()));
        }
        let input = program.fresh()[0].zeros();
        Ok(Box::new(Square { input, output: program.outputs()[0].zeros() }))
    }
}

impl Session for Square {
    fn input(&mut self, _index: usize) -> &mut [u8] {
        self.input.bytes_mut()
    }

    fn output(&mut self, _index: usize) -> &mut [u8] {
        self.output.bytes_mut()
    }

    fn call(&mut self) -> Result<(), EngineError> {
        let items = self.output.floats_mut().iter_mut().zip(self.input.floats());
        items.for_each(|(square, x)| *square = x * x);
        Ok(())
    }

    fn reset(&mut self, _residents: &[&[u8]]) -> Result<(), EngineError> {
        Ok(())
    }
}

fn main() -> std::io::Result<()> {
    overtake_worker::serve(|| Ok(Box::new(Runtime)))
}
