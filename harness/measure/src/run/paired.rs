//! Two binaries' workers, measured in turn: a screening of every cell, and then new rounds for the
//! suspects. Each side gets an ordinary record, in which rounds of the same number are pairs.

use std::cell::RefCell;
use std::collections::BTreeSet;

use overtake_array::{Point, SplitMix64, text};

use super::rounds::Cells;
use super::{EngineRun, Finished, Job, MachineLock, Observer, Run, header};
use crate::analysis::Summary;
use crate::analysis::gate::{Evidence, STRETCH};
use crate::record::{Entry, Header, Pair};
use crate::{Refusal, host};

/// The jobs differ only in their workers' commands, their commits and their folders. Their `rounds`
/// are the screening.
pub struct PairedRun<'a> {
    pub base: Job<'a>,
    pub new: Job<'a>,
    pub threshold: f64,
    /// The most new pairs of rounds that a suspect gets.
    pub most_pairs: u32,
}

/// A worker's passes over its points. On a shared machine, two blocks of one worker differ nearly as
/// much as two workers' do, and a block costs less than a worker.
const PASSES: u32 = 3;

struct Side<'a> {
    run: Run<'a>,
    engines: Vec<EngineRun>,
}

/// Returns the base's run and the new one's.
pub fn run_paired(
    paired_run: &PairedRun<'_>,
    _lock: &MachineLock,
    observer: &mut dyn Observer,
) -> Result<[Finished; 2], Refusal> {
    let shared = RefCell::new(observer);
    let mut first = &shared;
    let mut second = &shared;
    let base_header = header(&paired_run.base);
    let pair = Some(Pair { id: base_header.run.clone() });
    let paired = |header| Header { pair: pair.clone(), ..header };
    let (run, engines, points) =
        Run::start(&paired_run.base, paired(base_header), &[], &mut first)?;
    let base = Side { run, engines };
    let (run, engines, _) =
        Run::start(&paired_run.new, paired(header(&paired_run.new)), &base.engines, &mut second)?;
    let mut sides = [base, Side { run, engines }];
    let outcome = paired_run.measure(&mut sides, &points);
    Ok(sides.map(|side| side.run.finish(outcome.clone())))
}

impl PairedRun<'_> {
    fn measure(&self, sides: &mut [Side<'_>; 2], points: &[Point]) -> Result<(), Refusal> {
        let note_conditions = |sides: &mut [Side<'_>; 2]| {
            let seen = host::conditions();
            sides.iter_mut().try_for_each(|side| side.run.journal.add(Entry::Conditions(seen)))
        };
        note_conditions(sides)?;
        let names = self.new.specs.iter().map(|spec| &spec.name);
        let mut cells: Cells =
            names.flat_map(|engine| points.iter().map(|p| (engine.clone(), p.clone()))).collect();
        let workload = self.new.workload.about().name;
        alternate(sides, &format!("screening {workload}"), &cells, points, self.new.rounds)?;
        for done in (0..self.most_pairs).step_by(STRETCH as usize) {
            let summaries = sides.each_ref().map(|side| Summary::new(&side.run.journal.record));
            cells.retain(|(engine, point)| self.is_suspect(&summaries, engine, point));
            if cells.is_empty() {
                break;
            }
            let stretch =
                format!("measuring {} again", text::counted(cells.len() as u64, "suspect"));
            let count = STRETCH.min(self.most_pairs - done);
            alternate(sides, &stretch, &cells, points, count)?;
        }
        note_conditions(sides)
    }

    fn is_suspect(&self, summaries: &[Summary; 2], engine: &str, point: &Point) -> bool {
        let figures = summaries.each_ref().map(|s| s.figures(point, engine));
        let [Some(base), Some(new)] = figures else { return false };
        let screening = Some(self.new.rounds);
        Evidence { base: &base.rounds, new: &new.rounds, screening }.is_suspect(self.threshold)
    }
}

/// An engine's two workers follow each other, in an order tossed for each pair. So whatever drifts,
/// or favours the second, is as likely to slow either side.
fn alternate(
    sides: &mut [Side<'_>; 2],
    stretch: &str,
    cells: &Cells,
    points: &[Point],
    count: u32,
) -> Result<(), Refusal> {
    let names: BTreeSet<&String> = cells.iter().map(|(engine, _)| engine).collect();
    sides[0].run.observer.begin(stretch, (count * PASSES) as usize * 2 * cells.len());
    for nth in 1..=count {
        let mut rounds = sides.each_mut().map(|side| side.run.next_round(nth, count));
        rounds.iter_mut().for_each(|round| round.passes = PASSES);
        let path = [rounds[0].number.into(), 0, 1];
        let mut random = SplitMix64::derived(sides[0].run.job.seed, &path);
        for name in &names {
            let first = random.below(2);
            for side in [first, 1 - first] {
                let Side { run, engines } = &mut sides[side];
                if let Some(index) = engines.iter().position(|e| e.name() == *name) {
                    run.turn(&mut rounds[side], engines, index, cells, points)?;
                }
            }
        }
    }
    Ok(())
}

/// Lets both sides report to one observer.
impl Observer for &RefCell<&mut dyn Observer> {
    fn begin(&mut self, stretch: &str, steps: usize) {
        self.borrow_mut().begin(stretch, steps);
    }

    fn step(&mut self, what: &str) {
        self.borrow_mut().step(what);
    }

    fn notice(&mut self, text: &str) {
        self.borrow_mut().notice(text);
    }
}
