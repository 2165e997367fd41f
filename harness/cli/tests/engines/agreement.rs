//! Random programs at awkward sizes agree on a device. `baselines/tests` has the CPU engines alone.

use overtake_array::{HostMemory, Schedule};
use overtake_baselines::{Blas, Ndarray};
use overtake_opencl::LaunchPlan;
use overtake_testing::{agree, all_agree, programs, shapes};

use crate::support::Tested;
use crate::trial::{as_card, opencl, planned_and_agreed};

#[test]
fn attention_is_one_stage_of_any_shape() -> Tested {
    for sizes in
        [[3, 2, 5, 6, 7, 9], [1, 1, 1, 1, 2, 2], [2, 5, 17, 2, 17, 2], [2, 3, 31, 65, 256, 17]]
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
fn attention_with_many_queries_takes_any_number_of_keys_in_blocks() -> Tested {
    for sizes in [[2, 3, 33, 16, 1031, 8], [1, 2, 130, 7, 67, 33], [1, 1, 64, 64, 3, 64]] {
        let program = shapes::attention(sizes)?;
        all_agree(&mut Blas::default(), std::slice::from_ref(&program))?;
        let stages = planned_and_agreed(&mut as_card(2)?, &program, &Schedule::default())?;
        assert!(stages[0].starts_with("tiled attention"), "{sizes:?}: {stages:?}");
    }
    Ok(())
}

#[test]
fn convolutions_store_neither_windows_nor_padding() -> Tested {
    for sizes in [[2, 13, 16, 24], [3, 5, 9, 13]] {
        let program = shapes::convolutions(sizes)?;
        let mut card = as_card(2)?;
        let call = LaunchPlan::new(&program, card.facts_mut(), &Default::default())?;
        // One kernel pads the input, and each layer has one.
        assert_eq!(call.kernels.len(), 4, "{:?}", call.templates);
        all_agree(&mut card, std::slice::from_ref(&program))?;
        all_agree(&mut opencl(HostMemory::Pinned)?, &[program])?;
    }
    Ok(())
}

#[test]
fn opencl_with_the_devices_own_kernels() -> Tested {
    all_agree(&mut opencl(HostMemory::Pinned)?, &programs(30)?).map(drop)
}

#[test]
fn opencl_with_a_cards_kernels() -> Tested {
    let mut programs = programs(60)?;
    // Few random programs rank.
    programs.push(shapes::search([3, 5, 67, 4], false)?);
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
        ([3, 61, 43, 60], ["tiled product, 64×64"; 2]),
        ([3, 61, 131, 60], ["tiled product, 32×32"; 2]),
        ([1, 61, 771, 30], ["tiled product, 16×32×64"; 2]),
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
            let stages = planned_and_agreed(&mut card, &program, &Schedule::default())?;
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
