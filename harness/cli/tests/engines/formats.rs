//! Every engine agrees in each precision, on packed weights, and unfused.

use overtake_array::DType::{Half, Int4, Int8, Ternary};
use overtake_array::Precision::{F16, F32, F64};
use overtake_array::{Engine, HostMemory, Precision, Program, Schedule, SplitMix64, Value};
use overtake_baselines::{Blas, Evaluator, Ndarray, Reference, Tensor};
use overtake_device::Settings;
use overtake_opencl::{Facts, LaunchPlan};

use crate::agreement::programs;
use crate::shapes;
use crate::support::Tested;
use crate::trial::{Excuses, as_card, bytes, opencl, random_arrays};

/// Without those that come near overflowing a half.
pub fn converted(programs: &[Program], precision: Precision) -> Tested<Vec<Program>> {
    let fits = |program: &&Program| {
        let mut random = SplitMix64::new(1);
        let [fresh, residents] =
            [program.fresh(), program.residents()].map(|p| random_arrays(&p, &mut random));
        let all: Vec<Value> = (0..program.nodes().len()).map(Value).collect();
        let values = Reference::new(program, &bytes(&residents)).evaluate(&bytes(&fresh), &all);
        values
            .iter()
            .all(|value| !matches!(value, Tensor::Floats(x) if x.iter().any(|x| x.abs() > 2e4)))
    };
    let each =
        programs.iter().filter(fits).map(|program| program.clone().with_precision(precision));
    Ok(each.collect::<Result<_, _>>()?)
}

/// Returns the words for the first stage of each.
fn first_agrees(engine: &mut dyn Engine, programs: &[Program]) -> Tested<Vec<String>> {
    let mut excuses = Excuses::default();
    let mut firsts = Vec::new();
    for (index, program) in programs.iter().enumerate() {
        let stages = excuses.agree(engine, program, &Schedule::default());
        let stages =
            stages.map_err(|e| format!("program {index} in {}: {e}", program.precision()))?;
        firsts.push(stages.into_iter().next().unwrap_or_default());
    }
    excuses.assert_rare();
    Ok(firsts)
}

fn cpu_agrees(programs: &[Program]) -> Tested {
    first_agrees(&mut Ndarray::default(), programs).map_err(|e| format!("ndarray: {e}"))?;
    let mut excuses = Excuses::default();
    for (index, program) in programs.iter().enumerate() {
        for schedule in Blas::default().schedules(program) {
            let agreed = excuses.agree(&mut Blas::default(), program, &schedule);
            agreed.map_err(|e| {
                format!("program {index} in {}, {schedule:?}: {e}", program.precision())
            })?;
        }
    }
    excuses.assert_rare();
    Ok(())
}

/// One of each template that random programs seldom reach.
pub fn templates() -> Tested<Vec<Program>> {
    Ok(vec![
        shapes::product([1, 132, 36, 124], [false, false])?,
        shapes::product([2, 61, 19, 60], [true, true])?,
        shapes::search([1, 256, 131, 3], true)?,
        shapes::search([68, 36, 259, 5], true)?,
        shapes::attention([2, 3, 5, 8, 19, 16])?,
        shapes::states(3, 5)?,
    ])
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
fn opencl_in_f16_and_f64() -> Tested {
    for precision in [F16, F64] {
        first_agrees(
            &mut opencl(HostMemory::Pinned)?,
            &converted(&[programs(6)?, templates()?].concat(), precision)?,
        )?;
        first_agrees(&mut as_card(2)?, &converted(&templates()?, precision)?)?;
    }
    Ok(())
}

/// Only a device that has the type can run such kernels, as it then does in the test above.
#[test]
fn kernels_have_a_half_type_only_where_the_facts_give_one() -> Tested {
    let product = shapes::product([1, 3, 5, 7], [false; 2])?;
    for (has_type, precision, expected) in
        [(true, F16, true), (false, F16, false), (true, F32, false)]
    {
        let mut facts = Facts::generic();
        facts.f16 = has_type;
        let program = product.clone().with_precision(precision)?;
        let call = LaunchPlan::new(&program, &facts, &Settings::default())?;
        assert_eq!(call.kernels[0].source.contains("cl_khr_fp16 : enable"), expected);
    }
    Ok(())
}

#[test]
fn f64_ranks_scores_that_f32_cannot_tell_apart() -> Tested {
    let mut b = overtake_array::Builder::with_precision(F64);
    let x = b.fresh("x", overtake_array::DType::Float, &[3, 1031])?;
    let close = b.scale(x, 1e-8)?;
    let close = b.shift(close, 1.0)?;
    let (ids, scores) = b.top_k(close, 40)?;
    b.output("ids", ids)?;
    b.output("scores", scores)?;
    let programs = [b.finish()?];
    cpu_agrees(&programs)?;
    first_agrees(&mut as_card(2)?, &programs).map(drop)
}

#[test]
fn packed_weights_at_every_alignment() -> Tested {
    for dtype in [Half, Int8, Int4, Ternary] {
        // Whole vectors; a tail; columns that start within a byte; and too many rows to stream.
        let sizes = [[1, 4096, 19], [3, 1040, 8], [2, 263, 5], [9, 40, 17]];
        let programs = sizes.map(|sizes| shapes::packed(dtype, sizes)).into_iter();
        let programs = programs.collect::<Result<Vec<_>, _>>()?;
        for precision in [F16, F32, F64] {
            cpu_agrees(&converted(&programs, precision)?)?;
        }
        let stages = first_agrees(&mut as_card(2)?, &programs)?;
        let streamed = stages.iter().map(|words| words.starts_with("long products"));
        assert!(streamed.eq([true, true, true, false]), "{dtype}: {stages:?}");
        first_agrees(&mut opencl(HostMemory::Pinned)?, &programs[1..2])?;
    }
    Ok(())
}

/// Only a card that has the instruction runs its template.
#[test]
fn halves_use_the_matrix_instruction_where_it_is_declared() -> Tested {
    let mut programs =
        vec![shapes::search([130, 40, 4104, 7], true)?, shapes::search([72, 33, 1032, 3], false)?];
    for sizes in [[1, 264, 72, 136], [2, 123, 37, 125], [3, 56, 16, 56]] {
        programs.extend([shapes::product(sizes, [false; 2])?, shapes::product(sizes, [true; 2])?]);
    }
    let mut device = opencl(HostMemory::Pinned)?;
    device.facts_mut().compute_units = 4;
    let declared = device.facts_mut().matrix_instruction;
    let stages = first_agrees(&mut device, &converted(&programs, F16)?)?;
    assert!(stages.iter().all(|words| words.starts_with("matrix") == declared), "{stages:?}");
    Ok(())
}

#[test]
fn long_rows_and_state_in_place() -> Tested {
    let programs =
        [shapes::long_rows(1 << 15)?, shapes::long_rows(40_009)?, shapes::states(1031, 33)?];
    cpu_agrees(&programs)?;
    first_agrees(&mut opencl(HostMemory::Pinned)?, &programs)?;
    let stages = first_agrees(&mut as_card(2)?, &programs)?;
    assert!(stages[2].ends_with("4 cells an item"), "{stages:?}");
    Ok(())
}

#[test]
fn unfused_programs_give_the_same_answers() -> Tested {
    let programs = [templates()?, programs(200)?].concat();
    let programs: Vec<Program> = programs.into_iter().map(Program::unfused).collect();
    cpu_agrees(&programs)?;
    first_agrees(&mut as_card(2)?, &programs[3..10])?;
    let card = as_card(2)?;
    for program in &programs {
        let offered = [Blas::default().schedules(program), card.schedules(program)].concat();
        let mut settings = offered.iter().flat_map(|schedule| schedule.settings.keys());
        assert!(settings.all(|name| name != "tile_rows" && name != "chain_rows"));
    }
    Ok(())
}
