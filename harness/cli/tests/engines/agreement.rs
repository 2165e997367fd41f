//! Random programs at awkward sizes agree on every engine.

use std::collections::BTreeSet;

use overtake_array::{Engine, HostMemory, Program, Schedule};
use overtake_baselines::{Blas, Evaluator, Ndarray};
use overtake_plan::RowWise;

use crate::support::Tested;
use crate::trial::{Excuses, agree, as_card, opencl};
use crate::{generator, shapes};

const MOST_ELEMENTS: usize = 150_000;

/// `OVERTAKE_SEEDS=10` runs ten times as many.
pub fn programs(usual: u64) -> Tested<Vec<Program>> {
    let factor: u64 = std::env::var("OVERTAKE_SEEDS").map_or(Ok(1), |text| text.parse())?;
    Ok((0..usual * factor)
        .map(|seed| generator::program(seed, MOST_ELEMENTS))
        .collect::<Result<_, _>>()?)
}

/// Returns the words for every stage that ran.
fn all_agree(engine: &mut dyn Engine, programs: &[Program]) -> Tested<BTreeSet<String>> {
    let mut excuses = Excuses::default();
    let mut stages = BTreeSet::new();
    for (seed, program) in programs.iter().enumerate() {
        for schedule in engine.schedules(program) {
            let words = excuses.agree(engine, program, &schedule);
            stages.extend(words.map_err(|error| format!("seed {seed}, {schedule:?}: {error}"))?);
        }
    }
    excuses.assert_rare();
    Ok(stages)
}

#[test]
fn the_generator_reaches_every_operation() -> Tested {
    let programs = programs(200)?;
    let kinds = programs.iter().flat_map(Program::nodes).map(|node| {
        let op = serde_json::json!(node.op);
        format!("{} {}", op["kind"], op["function"])
    });
    // Eleven unary functions, ten binary, three reductions, and thirteen operations of other kinds.
    assert_eq!(kinds.collect::<BTreeSet<_>>().len(), 37);
    let row_wise = programs.iter().filter(|program| RowWise::analyse(program).is_some()).count();
    assert!((programs.len() / 3..programs.len() * 5 / 6).contains(&row_wise), "{row_wise}");
    Ok(())
}

#[test]
fn the_evaluator_as_an_engine() -> Tested {
    all_agree(&mut Evaluator::default(), &programs(50)?).map(drop)
}

#[test]
fn blas_under_every_schedule() -> Tested {
    all_agree(&mut Blas::default(), &programs(600)?).map(drop)
}

#[test]
fn ndarray_under_every_schedule() -> Tested {
    let mut programs = programs(800)?;
    programs.extend([
        shapes::attention([33, 3, 17, 20, 19, 5])?,
        shapes::search([259, 9, 1031, 100], true)?,
        shapes::convolution([2, 13, 64, 70])?,
    ]);
    all_agree(&mut Ndarray::default(), &programs).map(drop)
}

#[test]
fn blas_however_the_rows_are_cut() -> Tested {
    let mut excuses = Excuses::default();
    for (seed, program) in programs(300)?.iter().enumerate() {
        let Some(row_wise) = RowWise::analyse(program) else { continue };
        for rows in [1, 3, row_wise.batch() as u64 / 2 + 1] {
            let mut schedule = Schedule::default();
            schedule.threads = Some(3);
            schedule.settings.insert("tile_rows".to_owned(), rows);
            excuses
                .agree(&mut Blas::default(), program, &schedule)
                .map_err(|error| format!("seed {seed}, tiles of {rows}: {error}"))?;
        }
    }
    excuses.assert_rare();
    Ok(())
}

#[test]
fn blas_however_the_stages_are_split() -> Tested {
    let mut excuses = Excuses::default();
    let mut programs = programs(300)?;
    programs.extend([
        shapes::attention([33, 3, 17, 20, 19, 5])?,
        shapes::search([259, 9, 1031, 100], true)?,
        shapes::product([1, 3, 1031, 1031], [false, true])?,
        shapes::search([7, 130, 4099, 3], true)?,
    ]);
    for (seed, program) in programs.iter().enumerate() {
        let mut schedule = Schedule::default();
        schedule.threads = Some(3 + seed % 4);
        schedule.settings.insert("split_stages".to_owned(), 1);
        schedule.settings.extend((seed % 2 == 0).then(|| ("packed".to_owned(), 1)));
        excuses
            .agree(&mut Blas::default(), program, &schedule)
            .map_err(|e| format!("seed {seed}: {e}"))?;
    }
    excuses.assert_rare();
    Ok(())
}

#[test]
fn attention_is_one_stage_of_any_shape() -> Tested {
    for sizes in
        [[3, 2, 5, 6, 7, 9], [1, 1, 1, 1, 2, 2], [2, 5, 17, 2, 17, 2], [2, 3, 33, 65, 256, 17]]
    {
        let program = shapes::attention(sizes)?;
        all_agree(&mut Blas::default(), std::slice::from_ref(&program))?;
        for mut device in [opencl(HostMemory::Pinned)?, as_card(2)?] {
            let (_, stages) = agree(&mut device, &program, &Schedule::default())?;
            let templates: Vec<_> =
                stages.iter().filter_map(|s| s.split([',', ' ']).next()).collect();
            assert_eq!(templates, ["attention", "row-wise"], "{sizes:?}");
        }
    }
    Ok(())
}

#[test]
fn opencl_with_the_devices_own_kernels() -> Tested {
    all_agree(&mut opencl(HostMemory::Pinned)?, &programs(30)?).map(drop)
}

#[test]
fn opencl_with_a_cards_kernels() -> Tested {
    let programs = programs(60)?;
    let stages = all_agree(&mut as_card(2)?, &programs[programs.len() / 2..])?;
    for template in ["elementwise", "reduction", "direct product", "row-wise", "ranking"] {
        assert!(stages.iter().any(|words| words.starts_with(template)), "{stages:?}");
    }
    Ok(())
}

#[test]
fn every_product_template_handles_ragged_edges_and_transposes() -> Tested {
    let cases = [
        ([1, 1031, 37, 250], ["tiled product, 128×128"; 2]),
        ([3, 61, 131, 60], ["tiled product, 64×64"; 2]),
        ([1, 1025, 433, 15], ["direct product, 4×1"; 2]),
        ([2, 1, 1021, 13], ["direct product, 1×1"; 2]),
        ([2, 1, 1031, 13], ["direct product, 1×1", "long products"]),
        ([1, 4099, 9, 7], ["direct product, 4×1 an item, 8 across × 32 down"; 2]),
        ([1, 7, 433, 131], ["direct product, 4×1", "inner products, 4×4"]),
        ([2, 1, 1021, 33], ["direct product, 1×1", "inner products, 1×4"]),
    ];
    let mut card = as_card(4)?;
    for (sizes, templates) in cases {
        for (transposed, template) in [[false, false], [true, true]].into_iter().zip(templates) {
            let program = shapes::product(sizes, transposed)?;
            let (_, stages) = agree(&mut card, &program, &Schedule::default())?;
            assert!(stages[0].starts_with(template), "{sizes:?}: {stages:?}");
            agree(&mut Blas::default(), &program, &Schedule::default())?;
            agree(&mut Ndarray::default(), &program, &Schedule::default())?;
        }
    }
    for (sizes, transposed) in [([2, 7, 36, 131], false), ([1, 5, 33, 65], true)] {
        let program = shapes::product(sizes, [transposed, true])?;
        for mut device in [opencl(HostMemory::Pinned)?, as_card(4)?] {
            let (_, stages) = agree(&mut device, &program, &Schedule::default())?;
            assert!(stages[0].starts_with("inner products"), "{sizes:?}: {stages:?}");
        }
    }
    Ok(())
}
