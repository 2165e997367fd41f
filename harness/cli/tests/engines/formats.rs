//! A device agrees in each precision, on packed weights, and unfused.

use overtake_array::DType::{self, Half};
use overtake_array::Precision::{F16, F32, F64};
use overtake_array::{Engine, HostMemory, Program, Schedule};
use overtake_baselines::Blas;
use overtake_device::Settings;
use overtake_opencl::{Facts, LaunchPlan, OpenCl};
use overtake_testing::{converted, first_agrees, programs, shapes, templates};

use crate::support::{Tested, assert_says};
use crate::trial::{as_card, opencl, planned_and_agreed};

/// A device without f64, as Apple's are, must refuse it by name.
fn agrees_or_lacks_f64(mut device: OpenCl, programs: &[Program]) -> Tested {
    if programs[0].precision() != F64 || device.facts_mut().f64 {
        return first_agrees(&mut device, programs).map(drop);
    }
    let refusal = first_agrees(&mut device, programs).err().ok_or("it ran without f64")?;
    assert_says(&refusal.to_string(), "has no f64");
    Ok(())
}

#[test]
fn opencl_in_f16_and_f64() -> Tested {
    for precision in [F16, F64] {
        let programs = converted(&[programs(6)?, templates()?].concat(), precision)?;
        agrees_or_lacks_f64(opencl(HostMemory::Pinned)?, &programs)?;
        agrees_or_lacks_f64(as_card(2)?, &converted(&templates()?, precision)?)?;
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
    agrees_or_lacks_f64(as_card(2)?, &[shapes::close_scores()?])
}

#[test]
fn packed_weights_at_every_alignment() -> Tested {
    for dtype in DType::PACKED.into_iter().chain([Half]) {
        let programs = shapes::packed_at_every_alignment(dtype)?;
        let stages = first_agrees(&mut as_card(2)?, &programs)?;
        let streamed = stages.iter().map(|words| words.starts_with("long products"));
        assert!(streamed.eq([true, true, true, false]), "{dtype}: {stages:?}");
        first_agrees(&mut opencl(HostMemory::Pinned)?, &programs[1..2])?;
    }
    Ok(())
}

/// Only a card that has the instruction runs its templates. PoCL has a stand-in for it, and is slow to compile
/// a large tile with that, so only the first product has one.
#[test]
fn halves_use_the_matrix_instruction_where_it_is_declared() -> Tested {
    let programs = [
        shapes::product([1, 123, 136, 120], [false; 2])?,
        shapes::product([3, 56, 520, 56], [true; 2])?,
        shapes::product([2, 123, 137, 125], [false, true])?,
        shapes::search([72, 133, 1032, 3], false)?,
        shapes::convolution([2, 9, 16, 24])?,
        shapes::attention([2, 2, 67, 24, 131, 8])?,
    ];
    for (nth, program) in converted(&programs, F16)?.iter().enumerate() {
        let mut device = opencl(HostMemory::Pinned)?;
        let facts = device.facts_mut();
        facts.compute_units = if nth == 0 { 2 } else { 256 };
        // Under a stand-in for another card's driver, local memory has no room for the emulation.
        if facts.emulates_groups && facts.local_bytes == 0 {
            facts.local_bytes = 64 << 10;
            facts.matrix_instruction = true;
        }
        let declared = facts.matrix_instruction;
        let stages = planned_and_agreed(&mut device, program, &Schedule::default())?;
        assert_eq!(stages.iter().any(|words| words.starts_with("matrix")), declared, "{stages:?}");
    }
    Ok(())
}

#[test]
fn narrow_inputs_and_outputs() -> Tested {
    let programs = [shapes::narrow_ports(3, 7)?, shapes::narrow_ports(259, 68)?];
    first_agrees(&mut as_card(2)?, &programs)?;
    first_agrees(&mut opencl(HostMemory::Pinned)?, &programs).map(drop)
}

#[test]
fn long_rows_and_state_in_place() -> Tested {
    let programs =
        [shapes::long_rows(1 << 15)?, shapes::long_rows(40_009)?, shapes::states(1031, 33)?];
    first_agrees(&mut opencl(HostMemory::Pinned)?, &programs)?;
    let mut card = as_card(2)?;
    first_agrees(&mut card, &programs[..2])?;
    let stages = planned_and_agreed(&mut card, &programs[2], &Schedule::default())?;
    assert!(stages[0].ends_with("4 cells an item"), "{stages:?}");
    Ok(())
}

#[test]
fn unfused_programs_give_the_same_answers() -> Tested {
    let programs = [templates()?, programs(200)?].concat();
    let programs: Vec<Program> = programs.into_iter().map(Program::unfused).collect();
    first_agrees(&mut as_card(2)?, &programs[3..10])?;
    let card = as_card(2)?;
    for program in &programs {
        let offered = [Blas::default().schedules(program), card.schedules(program)].concat();
        let mut settings = offered.iter().flat_map(|schedule| schedule.settings.keys());
        assert!(settings.all(|name| name != "tile_rows" && name != "chain_rows"));
    }
    Ok(())
}
