//! Top-k, fused with a product.

use overtake_array::{Array, Engine, HostMemory, Schedule};
use overtake_baselines::{Blas, Evaluator, Ndarray};
use overtake_opencl::Facts;
use overtake_plan::{Plan, Target};
use overtake_testing::{agree, bytes, call, shapes};

use crate::support::Tested;
use crate::trial::{as_card, opencl, planned_and_agreed};

#[test]
fn equal_documents_come_in_order_of_position_on_every_engine() -> Tested {
    // The scores are small whole numbers, so they are exact everywhere.
    let score = |doc: usize| -((doc * 7 % 5) as f32);
    let index = [Array::from_floats(&[1031, 1], &(0..1031).map(score).collect::<Vec<_>>())];
    let queries = [Array::from_floats(&[3, 1], &[1.0, -1.0, 0.0])];
    let every_fifth = |first| (first..).step_by(5).take(100);
    let expected: Vec<i64> = every_fifth(0).chain(every_fifth(2)).chain(0..100).collect();

    let program = shapes::search([3, 1, 1031, 100], true)?;
    let device = opencl(HostMemory::Pinned)?;
    let card = as_card(1)?;
    let engines: [Box<dyn Engine>; 5] = [
        Box::new(Evaluator::default()),
        Box::new(Ndarray::default()),
        Box::new(Blas::default()),
        Box::new(device),
        Box::new(card),
    ];
    for mut engine in engines {
        let mut schedule = Schedule::default();
        schedule.threads = Some(3);
        schedule.settings.insert("split_stages".to_owned(), 1);
        let outputs =
            call(&mut *engine.open(&program, &bytes(&index), &schedule)?, &program, &queries)?;
        assert_eq!(outputs[0].ints(), expected, "{}", engine.identity().library);
    }
    Ok(())
}

#[test]
fn each_product_template_pools() -> Tested {
    let cases = [
        ([125, 9, 1031, 3], true, "tiled product, 128×64×16, 8×8 an item, 2 slices, pools of 4"),
        (
            [35, 17, 33_001, 1],
            false,
            "tiled product, 64×128×16, 8×8 an item, 2 slices, pools of 64",
        ),
        ([5, 36, 4099, 2], true, "inner products, 4×4 an item, 8 × 4 along K, pools of 16"),
        ([1, 7, 258, 258], false, "inner products, 1×4 an item, 8 × 1 along K, pools of 4"),
    ];
    let mut card = as_card(1)?;
    for (sizes, by_row, template) in cases {
        let program = shapes::search(sizes, by_row)?;
        assert_eq!(planned_and_agreed(&mut card, &program, &Schedule::default())?[0], template);
        agree(&mut Blas::default(), &program, &Schedule::default())?;
    }
    Ok(())
}

#[test]
fn an_index_beyond_one_allocation_is_searched_in_pieces() -> Tested {
    let program = shapes::search([2, 256, 1031, 100], true)?;
    let mut card = as_card(1)?;
    // A piece then has fewer documents than are asked for.
    card.facts_mut().allocation_limit = 90 * 1024;
    let plan = overtake_opencl::plan(&program, card.facts_mut());
    assert!(plan.buffers.iter().all(|buffer| buffer.bytes() <= 90 * 1024));
    agree(&mut card, &program, &Schedule::default()).map(drop)
}

#[test]
fn no_plan_holds_the_scores_of_every_query_and_document() -> Tested {
    for (docs, k) in [(100_000, 100), (1_000_000, 10), (1_000_000, 100), (10_000_000, 10)] {
        let program = shapes::search([1024, 256, docs, k], true)?;
        let matrix = 1024 * docs as u64 * 4;
        assert!(Plan::new(&program, Target::default()).scratch_bytes() < 2 << 20);
        let scratch = overtake_opencl::plan(&program, &Facts::generic()).scratch_bytes();
        assert!(scratch < matrix / 6, "{docs}, {k}: {scratch}");
    }
    Ok(())
}
