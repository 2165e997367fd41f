//! No schedule changes an answer: tiles, chains, chunks, buffers used in place, and bursts.

use overtake_array::{Array, Engine, HostMemory, Program, Schedule, SplitMix64};
use overtake_baselines::{Blas, Ndarray};
use overtake_device::{Fallback, Machine, Settings};
use overtake_measure::check::Checker;
use overtake_opencl::{Candidates, Facts, LaunchPlan};
use overtake_plan::Place;
use overtake_testing::{agree, bytes, call, programs, random_arrays, shapes};

use crate::support::Tested;
use crate::trial::{as_card, opencl, planned_and_agreed, tiled, workload};

const GPT: [(&str, u64); 5] =
    [("width", 24), ("layers", 1), ("batch", 7), ("context", 5), ("vocab", 27)];
const RETRIEVAL: [(&str, u64); 4] = [("docs", 1031), ("batch", 37), ("dim", 36), ("top-k", 3)];

#[test]
fn every_kind_of_tile_handles_whole_and_ragged_edges() -> Tested {
    let mut card = as_card(4)?;
    let tiles = [[128, 128, 8, 16, 8, 1], [64, 96, 16, 4, 12, 2], [32, 64, 32, 4, 8, 4]];
    // Four floats are fetched at once in the first, and one in the second.
    for (sizes, tile) in
        [[2, 132, 36, 200], [1, 131, 67, 101]].into_iter().flat_map(|s| tiles.map(|t| (s, t)))
    {
        for transposed in [false, true] {
            let stages = planned_and_agreed(
                &mut card,
                &shapes::product(sizes, [transposed; 2])?,
                &tiled(sizes, tile),
            )?;
            assert_eq!(stages, [format!("tiled product, {}", overtake_device::Tile::from(tile))]);
        }
    }
    Ok(())
}

#[test]
fn random_programs_agree_as_one_kernel_in_chunks() -> Tested {
    let mut card = as_card(2)?;
    let mut chained = 0;
    let programs = programs(50)?;
    for (seed, program) in programs.iter().enumerate() {
        let settings = Settings {
            chain_rows: Some(1 + seed % 3),
            chunks: Some(1 + seed % 5),
            ..Settings::default()
        };
        if LaunchPlan::new(program, card.facts_mut(), &settings).is_ok() {
            agree(&mut card, program, &settings.schedule())
                .map_err(|e| format!("seed {seed}: {e}"))?;
            chained += 1;
        }
    }
    assert!(chained * 10 >= programs.len() * 3, "{chained}");
    Ok(())
}

#[test]
fn each_fallback_agrees_with_plainer_kernels_than_the_last() -> Tested {
    let mut card = as_card(2)?;
    let programs =
        [shapes::attention([2, 3, 5, 8, 19, 16])?, shapes::search([68, 36, 259, 5], true)?];
    let mut launches = Vec::new();
    for level in Fallback::ALL {
        let settings = Settings { fallback: Some(level), ..Settings::default() };
        for program in &programs {
            agree(&mut card, program, &settings.schedule())
                .map_err(|e| format!("{level:?}: {e}"))?;
        }
        let kernels = LaunchPlan::new(&programs[0], card.facts_mut(), &settings)?.kernels;
        assert!(kernels.iter().all(|kernel| kernel.group <= 64));
        launches.push(kernels.len());
    }
    assert!(launches[2] > launches[1], "{launches:?}");
    Ok(())
}

#[test]
fn a_chain_is_one_launch_even_where_its_scratch_outgrows_local_memory() -> Tested {
    let mut card = as_card(2)?;
    let cases =
        [(workload("gpt", &GPT)?, 2, true), (workload("denoiser", &[("batch", 67)])?, 64, false)];
    for ((program, residents), rows, all_local) in cases {
        let settings = Settings { chain_rows: Some(rows), ..Settings::default() };
        assert_eq!(
            LaunchPlan::new(&program, card.facts_mut(), &settings)?.scratch_bytes() == 0,
            all_local
        );
        answer(&mut card, &program, &residents, &settings.schedule())?;
        assert_eq!(card.take_tally().launches, 1);
    }
    Ok(())
}

#[test]
fn no_cut_changes_a_bit_of_the_answer_or_moves_a_byte_more() -> Tested {
    let mut card = as_card(2)?;
    let cases = [
        (workload("world-model", &[("batch", 259)])?, None),
        (workload("world-model", &[("batch", 259)])?, Some(4)),
        (workload("denoiser", &[("batch", 37)])?, None),
        (workload("retrieval", &RETRIEVAL)?, None),
    ];
    for ((program, residents), chain_rows) in cases {
        let cost = program.cost();
        let mut answers = Vec::new();
        for chunks in [1, 2, 7] {
            let settings = Settings { chain_rows, chunks: Some(chunks), ..Settings::default() };
            let kernels = LaunchPlan::new(&program, card.facts_mut(), &settings)?.kernels.len();
            answers.push(answer(&mut card, &program, &residents, &settings.schedule())?);
            let tally = card.take_tally();
            assert_eq!(tally.launches, (chunks * kernels) as u64);
            assert_eq!(tally.uploaded_bytes, cost.resident_bytes + cost.fresh_bytes);
            assert_eq!(tally.read_bytes, cost.output_bytes);
        }
        assert!(answers.iter().all(|answer| bytes(answer) == bytes(&answers[0])));
    }
    Ok(())
}

#[test]
fn unified_memory_is_not_copied_unless_it_is_the_callers_own() -> Tested {
    let (program, residents) = workload("world-model", &[("batch", 259)])?;
    let cost = program.cost();
    for (memory, moved) in
        [(HostMemory::Pinned, 0), (HostMemory::Pageable, cost.fresh_bytes + cost.output_bytes)]
    {
        let mut engine = opencl(memory)?;
        engine.facts_mut().unified_memory = true;
        let schedule = engine.schedules(&program).swap_remove(0);
        answer(&mut engine, &program, &residents, &schedule)?;
        let tally = engine.take_tally();
        assert_eq!(tally.uploaded_bytes + tally.read_bytes - cost.resident_bytes, moved);
    }
    Ok(())
}

#[test]
fn each_batch_of_a_burst_gets_its_own_answer() -> Tested {
    const BURST: usize = 6;
    let engines: [Box<dyn Engine>; 4] = [
        Box::new(Ndarray::default()),
        Box::new(Blas::default()),
        Box::new(opencl(HostMemory::Pinned)?),
        Box::new(as_card(2)?),
    ];
    for mut engine in engines {
        for (program, residents) in
            [workload("world-model", &[("batch", 37)])?, workload("retrieval", &RETRIEVAL)?]
        {
            let schedules = engine.burst_schedules(&program, BURST);
            let outputs = program.outputs().len();
            assert!(!schedules.is_empty());
            for schedule in schedules {
                let mut session = engine.open(&program, &bytes(&residents), &schedule)?;
                let mut random = SplitMix64::new(5);
                for profiled in [false, true] {
                    let batches =
                        [(); BURST].map(|()| random_arrays(&program.fresh(), &mut random));
                    (0..BURST).for_each(|nth| {
                        session.input(nth).copy_from_slice(batches[nth][0].bytes())
                    });
                    if profiled { session.profiled_call().map(drop) } else { session.call() }?;
                    for (nth, inputs) in batches.iter().enumerate() {
                        let of_batch: Vec<_> = (0..outputs)
                            .map(|at| session.output(nth * outputs + at).to_vec())
                            .collect();
                        let of_batch: Vec<&[u8]> = of_batch.iter().map(Vec::as_slice).collect();
                        let judged = Checker::new(&program, bytes(&residents))
                            .judge(&[(bytes(inputs), of_batch)]);
                        judged
                            .map_err(|missing| format!("batch {nth}, {schedule:?}: {missing}"))?;
                    }
                }
            }
        }
    }
    Ok(())
}

#[test]
fn a_program_with_state_is_not_streamed() -> Tested {
    let programs = programs(50)?;
    let stateful =
        programs.iter().find(|program| !program.updates().is_empty()).ok_or("no state")?;
    assert!(Ndarray::default().burst_schedules(stateful, 32).is_empty());
    assert!(Blas::default().burst_schedules(stateful, 32).is_empty());
    assert!(as_card(2)?.burst_schedules(stateful, 32).is_empty());
    Ok(())
}

#[test]
fn the_search_turns_every_knob_and_tries_no_call_twice() -> Tested {
    let (program, _) = workload("world-model", &[("batch", 8192)])?;
    let facts = Facts::generic();
    let machine = Machine::default();
    let candidates =
        Candidates { facts: &facts, machine: &machine, host_memory: HostMemory::Pinned };
    let plain = Settings::default();
    let mut all = Vec::new();
    for knob in candidates.knobs(&program) {
        all.extend(candidates.variations(&program, &plain, knob));
    }
    let chained = Settings { chain_rows: Some(4), ..plain.clone() };
    assert!(!candidates.variations(&program, &chained, overtake_device::Knob::Group).is_empty());
    assert!(all.iter().any(|s| s.chain_rows.is_some()) && all.iter().any(|s| s.chunks.is_some()));
    assert!(all.iter().any(|s| s.vector_width.is_some()));
    assert_eq!(
        all.iter().filter(|s| !s.tiles.is_empty()).count(),
        14,
        "seven others for each product"
    );
    // Tiles set their own groups, so another size would make the same call.
    assert!(all.iter().all(|s| s.group.is_none()));
    Ok(())
}

#[test]
fn an_optimisers_updates_share_one_launch() -> Tested {
    let sizes = [("width", 16), ("layers", 1), ("batch", 64), ("context", 16), ("vocab", 27)];
    let (program, _) = workload("train-step", &sizes)?;
    let call = LaunchPlan::new(&program, &Facts::generic(), &Settings::default())?;
    let is_large_state = |&stage: &usize| {
        let target = &call.plan.buffers[call.plan.stages[stage].target];
        matches!(target.place, Place::State(_)) && target.elements > 1
    };
    let updating = call.kernels.iter().filter(|kernel| kernel.stages.iter().any(is_large_state));
    assert_eq!(updating.count(), 1);
    assert!(2 * call.kernels.len() < call.plan.stages.len(), "{}", call.kernels.len());
    Ok(())
}

/// Four rows to an item load twice as many weights for each multiply-add, and took a fifth longer.
#[test]
fn a_chain_of_sixteen_rows_keeps_eight_to_an_item() -> Tested {
    let (program, _) = workload("denoiser", &[("batch", 8192)])?;
    let settings = Settings { chain_rows: Some(16), ..Settings::default() };
    let call = LaunchPlan::new(&program, &Facts::generic(), &settings)?;
    assert!(
        call.templates.iter().all(|words| words.contains("8×4 an item")),
        "{:?}",
        call.templates
    );
    Ok(())
}

/// One checked call, on the same inputs each time.
fn answer(
    engine: &mut dyn Engine,
    program: &Program,
    residents: &[Array],
    schedule: &Schedule,
) -> Tested<Vec<Array>> {
    let inputs = random_arrays(&program.fresh(), &mut SplitMix64::new(9));
    let outputs = call(&mut *engine.open(program, &bytes(residents), schedule)?, program, &inputs)?;
    Checker::new(program, bytes(residents)).judge(&[(bytes(&inputs), bytes(&outputs))])?;
    Ok(outputs)
}
