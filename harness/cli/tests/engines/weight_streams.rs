//! Models that are larger than the device, whose weights stay on the host.

use overtake_array::{Array, Engine, EngineError, HostMemory, Program, Schedule, SplitMix64};
use overtake_device::Settings;
use overtake_measure::check::Checker;
use overtake_opencl::{Facts, LaunchPlan};
use overtake_testing::{bytes, call, random_arrays};

use crate::support::{Tested, assert_says};
use crate::trial::{as_card, opencl, workload};

const DECODE: [(&str, u64); 2] = [("width", 64), ("layers", 8)];

fn within(room: u64) -> Settings {
    Settings { stream_weights_in: Some(room as usize), ..Settings::default() }
}

/// The outputs of three calls, of which the second is profiled.
fn three_calls(
    engine: &mut dyn Engine,
    (program, residents): &(Program, Vec<Array>),
    schedule: &Schedule,
) -> Tested<Vec<Vec<Array>>> {
    let mut session = engine.open(program, &bytes(residents), schedule)?;
    let mut random = SplitMix64::new(1);
    let inputs = [(); 3].map(|()| random_arrays(&program.fresh(), &mut random));
    let mut outputs = vec![call(&mut *session, program, &inputs[0])?];
    (0..inputs[1].len()).for_each(|at| session.input(at).copy_from_slice(inputs[1][at].bytes()));
    session.profiled_call()?;
    let ports = program.outputs().into_iter().enumerate();
    outputs.push(
        ports.map(|(at, p)| Array::from_bytes(p.dtype, &p.shape, session.output(at))).collect(),
    );
    outputs.push(call(&mut *session, program, &inputs[2])?);
    let calls: Vec<_> = inputs.iter().zip(&outputs).map(|(x, y)| (bytes(x), bytes(y))).collect();
    Checker::new(program, bytes(residents)).judge(&calls)?;
    Ok(outputs)
}

#[test]
fn streaming_changes_no_bit_and_moves_what_was_planned() -> Tested {
    let model = workload("decode", &DECODE)?;
    let (program, _) = &model;
    let cost = program.cost();
    let mut card = as_card(2)?;
    let expected = three_calls(&mut card, &model, &Schedule::default())?;
    // In the last there is room for only one matrix, so uploads cannot overlap the kernels.
    for room in [2, 4, 12].map(|part| cost.resident_bytes / part) {
        let plan = LaunchPlan::new(program, card.facts_mut(), &within(room))?;
        assert!(plan.device_bytes() <= room);
        card.take_tally();
        let found = three_calls(&mut card, &model, &within(room).schedule())?;
        assert!(
            found.iter().zip(&expected).all(|(found, expected)| bytes(found) == bytes(expected))
        );
        let kept = cost.resident_bytes - plan.host_weight_bytes();
        let each_call = cost.fresh_bytes + plan.host_weight_bytes();
        assert_eq!(card.take_tally().uploaded_bytes, kept + 3 * each_call);
    }
    Ok(())
}

#[test]
fn state_goes_back_to_the_host_and_an_index_is_streamed_in_pieces() -> Tested {
    let step = [("width", 16), ("layers", 2), ("batch", 1), ("context", 2), ("vocab", 27)];
    let search = [("docs", 4099), ("batch", 3), ("dim", 36), ("top-k", 3)];
    let mut device = opencl(HostMemory::Pinned)?;
    for (name, sizes) in [("train-step", &step[..]), ("retrieval", &search)] {
        let model = workload(name, sizes)?;
        let (program, _) = &model;
        let whole = LaunchPlan::new(program, device.facts_mut(), &Settings::default())?;
        let room = whole.device_bytes() - program.cost().resident_bytes / 2;
        let plan = LaunchPlan::new(program, device.facts_mut(), &within(room))?;
        assert!(plan.streams_weights() && plan.device_bytes() <= room);
        assert_eq!(plan.weight_stream.returned_bytes() > 0, name == "train-step");
        three_calls(&mut device, &model, &within(room).schedule())?;
    }
    Ok(())
}

/// At any room, each kernel finds its weights in a slot that no other visit has at the time.
#[test]
fn no_two_visits_share_a_slot_and_little_room_is_wasted() -> Tested {
    let step = [("width", 64), ("layers", 3), ("batch", 1), ("context", 4), ("vocab", 259)];
    let facts = Facts::generic();
    for (program, _) in [workload("gpt2-train", &step)?, workload("decode", &DECODE)?] {
        let whole = LaunchPlan::new(&program, &facts, &Settings::default())?.device_bytes();
        for room in (5..10).map(|tenths| whole * tenths / 10) {
            let plan = LaunchPlan::new(&program, &facts, &within(room))?;
            let stream = &plan.weight_stream;
            let largest = stream.slots.iter().max().map_or(0, |&bytes| bytes as u64);
            assert!((room - 2 * largest..=room).contains(&plan.device_bytes()), "{room}");
            for (nth, visit) in stream.visits.iter().enumerate() {
                assert!(visit.bytes <= stream.slots[visit.slot]);
                assert!(visit.after < Some(*visit.kernels.start()));
                for earlier in &stream.visits[..nth] {
                    let is_in_the_way = earlier.slot == visit.slot
                        || earlier.buffer == visit.buffer && earlier.writes;
                    assert!(!is_in_the_way || Some(*earlier.kernels.end()) <= visit.after);
                }
            }
        }
    }
    Ok(())
}

#[test]
fn a_card_streams_what_it_cannot_hold_and_refuses_less_than_a_layer() -> Tested {
    let model = workload("decode", &DECODE)?;
    let (program, _) = &model;
    let mut card = as_card(2)?;
    card.facts_mut().memory_bytes = program.cost().resident_bytes / 4;
    let [schedule] = &card.schedules(program)[..] else { return Err("not one schedule".into()) };
    three_calls(&mut card, &model, schedule)?;

    card.facts_mut().memory_bytes = 60_000;
    let Err(EngineError::TooLarge(why)) = card.host_bytes(program) else {
        return Err("it was not refused".into());
    };
    assert_says(&why, "even with one layer's weights there at a time");
    Ok(())
}
