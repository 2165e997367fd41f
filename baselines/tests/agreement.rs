//! The CPU engines against the reference, on random programs at awkward sizes and in every format.
//! `make test-arm` runs these on aarch64 too.

use std::collections::BTreeSet;

use overtake_array::DType::{self, Half};
use overtake_array::Precision::{F16, F32, F64};
use overtake_array::{Engine, Program, Schedule};
use overtake_baselines::{Blas, Evaluator, Ndarray};
use overtake_plan::RowWise;
use overtake_testing::{
    Excuses, Tested, agree, all_agree, converted, first_agrees, generator, programs, shapes,
    templates,
};

fn cpu_agrees(programs: &[Program]) -> Tested {
    first_agrees(&mut Ndarray::default(), programs).map_err(|e| format!("ndarray: {e}"))?;
    all_agree(&mut Blas::default(), programs).map_err(|e| format!("blas: {e}"))?;
    Ok(())
}

#[test]
fn the_generator_reaches_every_operation() -> Tested {
    let programs = (0..200).map(|seed| generator::program(seed, 150_000));
    let programs = programs.collect::<Result<Vec<_>, _>>()?;
    let kinds = programs.iter().flat_map(Program::nodes).map(|node| {
        let op = serde_json::json!(node.op);
        format!("{} {}", op["kind"], op["function"])
    });
    // Fourteen unary functions, ten binary, three reductions, and fifteen operations of other kinds.
    assert_eq!(kinds.collect::<BTreeSet<_>>().len(), 42);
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
fn blas_gathers_windows_across_the_edges_of_its_blocks() -> Tested {
    let mut blas = Blas::default();
    // The last has more rows than a library's block holds.
    let plain = [[2, 13, 64, 70], [3, 5, 7, 9], [1, 22, 250, 8]].map(shapes::convolution);
    let padded = [[2, 13, 3, 70], [3, 5, 16, 16], [1, 23, 9, 5]].map(shapes::convolutions);
    for program in plain.into_iter().chain(padded) {
        let program = program?;
        for schedule in blas.schedules(&program) {
            agree(&mut blas, &program, &schedule).map_err(|e| format!("{schedule:?}: {e}"))?;
        }
    }
    Ok(())
}

#[test]
fn the_cpu_engines_in_f16_and_f64() -> Tested {
    let programs = [programs(200)?, templates()?, vec![shapes::long_rows(40_009)?]].concat();
    for precision in [F16, F64] {
        let programs = converted(&programs, precision)?;
        cpu_agrees(&programs)?;
        first_agrees(&mut Evaluator::default(), &programs[..20])?;
    }
    Ok(())
}

#[test]
fn narrow_inputs_and_outputs() -> Tested {
    let programs = [shapes::narrow_ports(3, 7)?, shapes::narrow_ports(259, 68)?];
    first_agrees(&mut Evaluator::default(), &programs)?;
    cpu_agrees(&programs)
}

#[test]
fn packed_weights_at_every_alignment() -> Tested {
    for dtype in DType::PACKED.into_iter().chain([Half]) {
        for precision in [F16, F32, F64] {
            cpu_agrees(&converted(&shapes::packed_at_every_alignment(dtype)?, precision)?)?;
        }
    }
    Ok(())
}

#[test]
fn long_rows_state_in_place_and_close_scores() -> Tested {
    cpu_agrees(&[
        shapes::long_rows(1 << 15)?,
        shapes::long_rows(40_009)?,
        shapes::states(1031, 33)?,
        shapes::close_scores()?,
    ])
}

#[test]
fn unfused_programs_give_the_same_answers() -> Tested {
    let programs = [templates()?, programs(200)?].concat();
    cpu_agrees(&Vec::from_iter(programs.into_iter().map(Program::unfused)))
}
