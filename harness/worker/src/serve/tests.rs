use std::cell::RefCell;
use std::rc::Rc;

use overtake_array::{Builder, DType, Identity, Schedule, Ticks};

use super::*;

/// Notes a letter for each thing that is asked of it, and never writes its output.
#[derive(Clone, Default)]
struct Recorder {
    letters: Rc<RefCell<String>>,
    input: [u8; 4],
    output: [u8; 4],
}

impl Recorder {
    fn note(&self, letter: char) -> Result<(), EngineError> {
        self.letters.borrow_mut().push(letter);
        Ok(())
    }
}

impl Engine for Recorder {
    fn identity(&self) -> Identity {
        Identity::default()
    }

    fn host_bytes(&self, _: &Program) -> Result<u64, EngineError> {
        Ok(0)
    }

    fn open(
        &mut self,
        _: &Program,
        _: &[&[u8]],
        _: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        Ok(Box::new(self.clone()))
    }
}

impl Session for Recorder {
    fn input(&mut self, _: usize) -> &mut [u8] {
        &mut self.input
    }

    fn output(&mut self, _: usize) -> &mut [u8] {
        &mut self.output
    }

    fn call(&mut self) -> Result<(), EngineError> {
        self.note(self.input[0].into())
    }

    fn profiled_call(&mut self) -> Result<Option<Ticks>, EngineError> {
        self.note('*').and(self.call()).map(|()| None)
    }

    fn poison(&mut self, _: [u8; 4]) -> Result<(), EngineError> {
        self.note('p')
    }

    fn reset(&mut self, _: &[&[u8]]) -> Result<(), EngineError> {
        self.note('r')
    }

    fn exercise(&mut self) -> Result<(), EngineError> {
        self.note('e')
    }
}

#[test]
fn a_block_warms_up_resets_and_poisons_before_its_calls() -> Result<(), Box<dyn std::error::Error>>
{
    let mut b = Builder::new();
    let x = b.fresh("x", DType::Float, &[1])?;
    let state = b.state("s", DType::Float, &[1])?;
    b.update(state, x)?;
    b.output("y", state)?;
    let mut file = Mapped::create()?;
    file.reserve(32)?;
    file.bytes_mut().copy_from_slice(b"00000000111111112222222233333333");

    let recorder = Recorder::default();
    let mut worker = Worker { open: None, slots: None, engine: Box::new(recorder.clone()) };
    let residents = Residents { path: file.path(), offsets: vec![0] };
    worker.answer(
        Request::Open {
            driver: None,
            program: b.finish()?,
            schedule: Schedule::default(),
            residents,
        },
        Instant::now(),
    )?;
    let slots = Slots { path: file.path(), stride: 8, inputs: vec![0], outputs: vec![4] };
    let capped = Series { first: 0, least: 2, most: 3, ..Series::default() };
    let profiled =
        Series { first: 3, least: 0, most: 1, limit_ns: Nanos(1), profiled: true, split: false };
    worker.block(&slots, Duration::from_millis(1), &[capped, profiled])?;

    let letters = recorder.letters.borrow();
    assert!(letters.starts_with('e'));
    assert_eq!(letters.trim_start_matches('e'), "rp0p1rp*3");
    assert_eq!(file.bytes()[4..8], protocol::POISON, "an output that no call wrote is poison");
    Ok(())
}
