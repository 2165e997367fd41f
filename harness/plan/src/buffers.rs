//! Lets values whose lives do not overlap share a scratch buffer.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::{Buffer, BufferId, Place, Plan};

/// Takes a plan with one buffer per value.
pub(crate) fn reuse(mut plan: Plan) -> Plan {
    let lives = lives(&plan);
    let owners = owners(&plan.buffers, &lives);
    let values = std::mem::take(&mut plan.buffers);
    let mut home: Vec<Option<BufferId>> = vec![None; values.len()];
    let mut home_of = |value: BufferId| {
        *home[owners[value]].get_or_insert_with(|| {
            plan.buffers.push(values[owners[value]].clone());
            plan.buffers.len() - 1
        })
    };
    for (value, buffer) in values.iter().enumerate() {
        // A resident that is only read in pieces, or widened, takes no room of its own.
        let unread = matches!(buffer.place, Place::Resident(_)) && lives[value].is_none();
        if buffer.place != Place::Scratch && !unread {
            home_of(value);
        }
    }
    for stage in &mut plan.stages {
        stage.target = home_of(stage.target);
        stage.reads_mut().into_iter().for_each(|read| *read = home_of(*read));
    }
    plan
}

/// By value: the waves from its first use to its last. A wave's stages run at once, so none may take a
/// buffer from another.
fn lives(plan: &Plan) -> Vec<Option<RangeInclusive<usize>>> {
    let mut lives: Vec<Option<RangeInclusive<usize>>> = vec![None; plan.buffers.len()];
    for (now, wave) in plan.waves.iter().enumerate() {
        for stage in &plan.stages[wave.stages()] {
            for value in stage.reads().into_iter().chain([stage.target]) {
                lives[value] = Some(lives[value].as_ref().map_or(now, |life| *life.start())..=now);
            }
        }
    }
    lives
}

/// By value: the one whose buffer it uses. The largest are placed first, each in the smallest buffer that
/// is idle all its life. In the order of the stages, a small value that lives long would take a large
/// buffer, and the next large value would need another.
fn owners(values: &[Buffer], lives: &[Option<RangeInclusive<usize>>]) -> Vec<BufferId> {
    struct Shared {
        owner: BufferId,
        /// The last wave of each of its values, by the first.
        busy: BTreeMap<usize, usize>,
    }
    let scratch = (0..values.len()).filter(|&value| values[value].place == Place::Scratch);
    let mut scratch: Vec<_> =
        scratch.filter_map(|value| Some((value, lives[value].clone()?))).collect();
    scratch.sort_by_key(|&(value, _)| Reverse(values[value].elements));
    let mut owners: Vec<BufferId> = (0..values.len()).collect();
    let mut all: Vec<Shared> = Vec::new();
    for (value, life) in scratch {
        let (first, last) = life.into_inner();
        let suits = |shared: &&mut Shared| {
            values[shared.owner].dtype == values[value].dtype
                && values[shared.owner].halo == values[value].halo
                && shared.busy.range(..=last).next_back().is_none_or(|(_, &end)| end < first)
        };
        match all.iter_mut().rfind(suits) {
            Some(shared) => {
                shared.busy.insert(first, last);
                owners[value] = shared.owner;
            }
            None => all.push(Shared { owner: value, busy: [(first, last)].into() }),
        }
    }
    owners
}
