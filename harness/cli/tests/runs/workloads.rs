//! A workload that the harness has never heard of: it has state, two flags, and few inputs.

use std::cell::Cell;
use std::rc::Rc;

use overtake_array::DType::Float;
use overtake_array::{
    About, Array, Builder, Flag, Point, Program, SplitMix64, Workload, WorkloadError,
};

use crate::scripted::Script;
use crate::support::{Tested, assert_says};

/// Adds each batch to a running total. An element is one of `values` numbers.
struct Total {
    values: usize,
    residents_made: Rc<Cell<usize>>,
}

impl Workload for Total {
    fn about(&self) -> About {
        let flags = ["batch", "width"].map(|name| Flag::new(name, "", "1", &[]));
        About::new("total", 1, "rows", "", flags.into())
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let shape = [point.batch() as usize, point.get("width").unwrap_or(1) as usize];
        let mut b = Builder::new();
        let x = b.fresh("x", Float, &shape)?;
        let total = b.state("total", Float, &shape)?;
        let next = b.add(total, x)?;
        b.update(total, next)?;
        b.output("next", next)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        self.residents_made.set(self.residents_made.get() + 1);
        Ok(vec![self.program(point)?.residents()[0].zeros()])
    }

    fn draw(&self, _: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        inputs[0].floats_mut().fill_with(|| 1.0 + random.below(self.values) as f32);
    }
}

#[test]
fn each_series_gets_its_own_crossover_and_state_is_checked_from_its_first_step() -> Tested {
    let engines = [
        ("blas", "per_row=1000"),
        ("card", "device=1 fixed=4000"),
        ("bad", "per_row=2000 fault=last at=2"),
    ];
    let made = Rc::new(Cell::new(0));
    let script = Script {
        workload: Box::new(Total { values: 5, residents_made: Rc::clone(&made) }),
        ..Script::new("2,8", 6, &engines)
    };
    let played = script.play()?;
    assert_eq!(made.get(), 4, "each point's residents are kept through the rounds");
    for width in [2, 8] {
        assert_says(
            &played.table,
            &format!(
                "Verdict at width {width}: Fake Card overtakes the fastest CPU engine between batch 2 and 8."
            ),
        );
    }
    assert_says(
        &played.table,
        "Wrong: bad at batch 2, width 2 (and 1 later point): at step 1, next[1, 1] is",
    );
    let csv = overtake_report::export::csv(&[&played.summary.into()])?;
    assert_eq!(csv.matches(",total,width=8,2,").count(), 3);
    Ok(())
}

/// Its first step is right, so only the later ones can show that it never updates.
#[test]
fn an_engine_that_skips_its_update_gets_no_time() -> Tested {
    let engines = [("blas", ""), ("lazy", "fault=forgetful at=2")];
    let workload = Box::new(Total { values: 5, residents_made: Rc::default() });
    let played = Script { workload, ..Script::new("2", 1, &engines) }.play()?;
    assert_says(&played.table, "Wrong: lazy at batch 2: at step 2, next[");
    assert!(played.summary.cells[0].figures().is_some());
    Ok(())
}

#[test]
fn a_tiny_space_of_inputs_keeps_the_samples_that_it_has() -> Tested {
    let script = |values| Script {
        workload: Box::new(Total { values, residents_made: Rc::default() }),
        ..Script::new("1", 1, &[("blas", "")])
    };
    let played = script(6).play()?;
    assert_eq!(played.journal.iter().filter(|words| words[1] == "hit").count(), 0);
    assert_eq!(played.summary.cells[0].figures().map(|figures| figures.samples), Some(4));
    let refusal = script(3).play().err().ok_or("three inputs cannot fill a block")?;
    assert_says(&refusal.to_string(), "the workload has only 3 of the 4 distinct batches");
    Ok(())
}
