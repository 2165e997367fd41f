//! A stand-in for `bench` whose workers really are slower, for measuring what the gate catches.
//! `make calibrate` uses it.
//!
//! `slowed PERCENT ENGINE OPERATIONS worker NAME [--index N ...]` serves the built-in engine `NAME`.
//! If that is `ENGINE`, calls of a program with that many `OPERATIONS` take `PERCENT` longer.

use std::error::Error;
use std::time::Instant;

use overtake_array::{
    Engine, EngineError, HostMemory, Identity, Program, Schedule, Session, Setup, Ticks,
};
use overtake_baselines::Blas;
use overtake_opencl::OpenCl;
use overtake_worker::serve;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let [percent, target, operations, "worker", name, ref rest @ ..] = arguments[..] else {
        println!("bench 0 (slowed)");
        return Ok(());
    };
    let share = if name == target { percent.parse::<f64>()? / 100.0 } else { 0.0 };
    let operations = operations.parse()?;
    let index = rest.get(1).map(|n| n.parse()).transpose()?;
    Ok(serve(|| {
        let inner: Box<dyn Engine> = match index {
            Some(index) => Box::new(OpenCl::new(index, HostMemory::Pinned)?),
            None => Box::new(Blas::default()),
        };
        Ok(Box::new(Slowed { inner, share, operations }))
    })?)
}

struct Slowed {
    inner: Box<dyn Engine>,
    share: f64,
    operations: u64,
}

impl Engine for Slowed {
    fn identity(&self) -> Identity {
        self.inner.identity()
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        self.inner.host_bytes(program)
    }

    fn schedules(&self, program: &Program) -> Vec<Schedule> {
        self.inner.schedules(program)
    }

    fn open(
        &mut self,
        program: &Program,
        residents: &[&[u8]],
        schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        let share = if program.cost().operations == self.operations { self.share } else { 0.0 };
        Ok(Box::new(Dawdling { inner: self.inner.open(program, residents, schedule)?, share }))
    }

    fn fenced_work(&mut self, amount: u32) -> Result<Option<u64>, EngineError> {
        self.inner.fenced_work(amount)
    }
}

struct Dawdling {
    inner: Box<dyn Session>,
    share: f64,
}

impl Session for Dawdling {
    /// Reads the clock as often with no `share`, so that only the waiting differs.
    fn call(&mut self) -> Result<(), EngineError> {
        let start = Instant::now();
        self.inner.call()?;
        let whole = start.elapsed().mul_f64(1.0 + self.share);
        while start.elapsed() < whole {}
        Ok(())
    }

    fn profiled_call(&mut self) -> Result<Option<Ticks>, EngineError> {
        self.inner.profiled_call()
    }

    fn input(&mut self, index: usize) -> &mut [u8] {
        self.inner.input(index)
    }

    fn output(&mut self, index: usize) -> &mut [u8] {
        self.inner.output(index)
    }

    fn poison(&mut self, pattern: [u8; 4]) -> Result<(), EngineError> {
        self.inner.poison(pattern)
    }

    fn reset(&mut self, residents: &[&[u8]]) -> Result<(), EngineError> {
        self.inner.reset(residents)
    }

    fn exercise(&mut self) -> Result<(), EngineError> {
        self.inner.exercise()
    }

    fn setup(&self) -> Setup {
        self.inner.setup()
    }
}
