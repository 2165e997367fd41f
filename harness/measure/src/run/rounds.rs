//! Rounds. The process is the unit of replication: in each round every engine gets a new worker,
//! one engine at a time, in shuffled order.

use std::collections::BTreeMap;

use overtake_array::{Point, SplitMix64};

use super::block::FIRST_TIMED;
use super::{Entrant, Run};
use crate::check::{STEPS, Witness};
use crate::record::Entry;
use crate::rig::Staged;
use crate::{Gap, Refusal};

/// The most memory that a round keeps in engines' answers, for the others to match.
const WITNESS_BYTES: u64 = 128 << 20;

/// The round's first whole answer at each point that the reference only sampled.
#[derive(Default)]
struct Witnesses {
    by_point: BTreeMap<Point, Witness>,
    bytes: u64,
}

/// A round that is under way.
pub(super) struct Round {
    pub number: u32,
    /// How often each worker goes through its points, with a new session each time.
    pub passes: u32,
    label: String,
    witnesses: Witnesses,
}

impl Run<'_> {
    /// Measures each entrant at those of `points` that it `takes`, for `count` more rounds.
    pub(super) fn rounds(
        &mut self,
        stretch: &str,
        entrants: &mut [Entrant],
        takes: &dyn Fn(&Entrant, &Point) -> bool,
        points: &[Point],
        count: u32,
    ) -> Result<(), Refusal> {
        let mut order: Vec<usize> = (0..entrants.len()).collect();
        self.observer.begin(stretch, count as usize * order.len() * points.len());
        for nth in 1..=count {
            let mut round = self.next_round(nth, count);
            SplitMix64::derived(self.job.seed, &[round.number.into(), 0, 0]).shuffle(&mut order);
            for &index in &order {
                self.turn(&mut round, entrants, index, takes, points)?;
            }
        }
        Ok(())
    }

    pub(super) fn next_round(&mut self, nth: u32, count: u32) -> Round {
        self.next_round += 1;
        let label = format!("round {nth} of {count}");
        Round { number: self.next_round - 1, passes: 1, label, witnesses: Witnesses::default() }
    }

    /// One worker's life: in each pass, a block at each point that `entrants[index]` takes.
    pub(super) fn turn(
        &mut self,
        round: &mut Round,
        entrants: &mut [Entrant],
        index: usize,
        takes: &dyn Fn(&Entrant, &Point) -> bool,
        points: &[Point],
    ) -> Result<(), Refusal> {
        let engine = entrants[index].crew.name().to_owned();
        let mut waking = true;
        for (pass, point) in (0..round.passes).flat_map(|n| points.iter().map(move |p| (n, p))) {
            self.observer.step(&format!("{}, {engine}, {point}", round.label));
            let entrant = &mut entrants[index];
            if !(entrant.cells.contains_key(point) && takes(entrant, point)) {
                continue;
            }
            let gaps = match self.block(entrant, point, (round.number, pass), waking) {
                Err(gap) => vec![(engine.clone(), gap)],
                Ok((block, staged)) => {
                    let partly = block.checked.sampled > 0 || !staged.program.updates().is_empty();
                    let gaps = if partly && pass == 0 {
                        self.cross_check(&mut round.witnesses, &engine, point, &staged)
                    } else {
                        Vec::new()
                    };
                    if gaps.iter().all(|(at_fault, _)| *at_fault != engine) {
                        self.journal.add(Entry::Block(block))?;
                    }
                    gaps
                }
            };
            waking = !gaps.is_empty();
            for (at_fault, gap) in gaps {
                let entrant = entrants.iter_mut().find(|e| e.crew.name() == at_fault);
                entrant.map(|entrant| entrant.cells.remove(point));
                self.add_gap(&at_fault, point, gap)?;
            }
        }
        entrants[index].crew.dismiss();
        Ok(())
    }

    /// Compares a block's first timed calls in full with another engine's, and names who is wrong.
    fn cross_check(
        &self,
        witnesses: &mut Witnesses,
        engine: &str,
        point: &Point,
        staged: &Staged,
    ) -> Vec<(String, Gap)> {
        let steps = if staged.program.updates().is_empty() { 1 } else { STEPS };
        let calls: Vec<_> = (0..steps)
            .map(|step| self.rig.batch(staged, (FIRST_TIMED + step) * staged.burst))
            .collect();
        let Some(witness) = witnesses.by_point.get(point) else {
            let bytes = witnesses.bytes + staged.program.cost().output_bytes;
            if bytes <= WITNESS_BYTES {
                witnesses.bytes = bytes;
                witnesses.by_point.insert(point.clone(), Witness::new(engine, &calls));
            }
            return Vec::new();
        };
        let earlier = witness.engine.clone();
        let [theirs, ours] = witness.confront(&self.rig.checker(staged), &calls);
        if theirs.is_some() {
            witnesses.by_point.remove(point);
            if ours.is_none() {
                witnesses.by_point.insert(point.clone(), Witness::new(engine, &calls));
            }
        }
        let findings = [(earlier, theirs), (engine.to_owned(), ours)];
        findings.into_iter().filter_map(|(engine, gap)| Some((engine, gap?))).collect()
    }
}
