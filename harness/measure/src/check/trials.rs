//! Trials of rounding, for the elements that are beyond their bounds or beyond the tolerance. A bound
//! is only an estimate: it knows nothing of a near tie that falls the other way, nor of errors that
//! cancel. So the reference runs such rows again, with rounding put in at random, and shows what it can do.

use overtake_array::ir::{Binary, Op, Reduction, Unary};
use overtake_array::{DType, SplitMix64, Value};
use overtake_baselines::Trial;
use rayon::prelude::*;

use super::expected::{Expected, Miss, distance};
use super::pieces::Row;
use super::tally::{MANY_ELEMENTS, Tally};
use super::tolerance::least_scale;
use super::{Checker, Slot, stepwise};
use crate::{MissingCell, MissingKind};

/// An error may be this many times as large as a trial's: beyond its bound, and within it.
const MARGIN: f64 = 2.0;
const MARGIN_WITHIN_BOUND: f64 = 4.0;

/// Trials stop once they explain everything. They stop early too if some error is beyond its bound, and
/// this many times as large as any trial's, after the fewest trials or those that near ties need.
const HOPELESS: f64 = 16.0;
const FEWEST_TRIALS: u64 = 6;

/// A cheap row gets more before it is condemned, since among the many that a run checks, some are
/// unlucky in a few.
const USUAL_TRIALS: u64 = 32;
const MOST_TRIALS: u64 = 256;
const TRIAL_OPERATIONS: u64 = 1 << 30;

/// The most rows that share their trials.
const ROWS_AT_ONCE: usize = 32;

/// The elements of one row of one output that no trial has explained yet.
struct Doubt {
    output: usize,
    /// Which of the piece's rows it is.
    nth: usize,
    /// The tolerance, as an error.
    most: f64,
    misses: Vec<Open>,
}

struct Open {
    miss: Miss,
    /// The furthest that any trial has moved the reference's element.
    stray: f64,
    /// Whether a trial has agreed with the answer's element, and whether rounding has moved it as far.
    is_matched: bool,
    is_reached: bool,
    /// Whether some rounding has left it as it was. Then only a choice moves it, and by whole jumps.
    is_steady: bool,
}

struct Unexplained {
    output: usize,
    row: Row,
    open: Open,
}

impl Open {
    fn is_hopeless(&self) -> bool {
        let Miss { error, bound, .. } = self.miss;
        !self.is_matched && error > bound && error > HOPELESS * self.stray
    }
}

impl Checker<'_> {
    /// Takes the doubted rows, the worst first, and fails at the first that trials cannot explain.
    pub(super) fn settle_doubts(
        &self,
        calls: &[Slot<'_>],
        tally: &mut Tally,
    ) -> Result<(), MissingCell> {
        let doubted = std::mem::take(&mut tally.doubted);
        let Some(&last) = doubted.keys().next_back() else { return Ok(()) };
        if !self.is_restarted && !stepwise::quantised(self.program).is_empty() {
            let why = "its answer rests on how near ties were rounded to codes, which could not be confirmed step by step";
            return Err(self.unverifiable(why.to_owned()));
        }
        let scales = &tally.scales(least_scale(self.coarsest));
        if self.cutting.has_state() {
            tally.absorb(self.try_rows(calls, scales, &self.cutting.rows(0..last.call + 1))?);
            return Ok(());
        }
        let mut rows: Vec<Row> = doubted.keys().copied().collect();
        rows.sort_by(|a, b| doubted[b].total_cmp(&doubted[a]));
        // A wrong answer is most often found in the worst row, which goes alone if it is beyond its bound.
        let (worst, rest) = rows.split_at(usize::from(doubted[&rows[0]] > 1.0));
        if !worst.is_empty() {
            tally.absorb(self.try_rows(calls, scales, worst)?);
        }
        let share = rest.len().div_ceil(rayon::current_num_threads());
        let pieces: Vec<_> =
            rest.chunks(share.clamp(1, ROWS_AT_ONCE.min(self.cutting.piece_rows()))).collect();
        for wave in pieces.chunks(self.cutting.pieces_at_once().min(rayon::current_num_threads())) {
            let tallies: Vec<_> =
                wave.par_iter().map(|rows| self.try_rows(calls, scales, rows)).collect();
            for of_piece in tallies {
                tally.absorb(of_piece?);
            }
        }
        Ok(())
    }

    /// `scales` holds each output's largest magnitude, over all the calls.
    fn try_rows(
        &self,
        calls: &[Slot<'_>],
        scales: &[f64],
        rows: &[Row],
    ) -> Result<Tally, MissingCell> {
        let steps = self.cutting.inputs(calls, rows);
        let (exact, overflow) = self.expect_watching_range(&steps, rows.len());
        let mut tally = Tally::new(self.outputs.len());
        let mut doubts = self.doubts(calls, rows, &exact, scales, &mut tally);
        tally.widened.extend(doubts.iter().map(|doubt| rows[doubt.nth].call));

        self.run_trials(calls, rows, &steps, &mut doubts, &mut tally);

        let Some(worst) = self.worst_unexplained(rows, doubts, &mut tally) else {
            return Ok(tally);
        };
        let Unexplained { output, row, open: Open { miss, stray, .. } } = worst;
        let element = self.describe(calls, output, row, &miss);
        Err(match overflow {
            Some(refusal) => refusal,
            None if miss.error <= miss.bound && stray == 0.0 => {
                self.unverifiable(format!("{element}, and its terms cancel"))
            }
            None => MissingKind::WrongAnswer.because(element),
        })
    }

    /// Runs the reference on the rows again and again, and drops the doubts that this explains.
    /// `steps` holds the rows' inputs.
    fn run_trials(
        &self,
        calls: &[Slot<'_>],
        rows: &[Row],
        steps: &[Vec<Vec<u8>>],
        doubts: &mut Vec<Doubt>,
        tally: &mut Tally,
    ) {
        let operations = self.cutting.program(self.program, rows.len()).cost().operations;
        let affordable = TRIAL_OPERATIONS / operations.saturating_mul(steps.len() as u64).max(1);
        let has_choices = self.has_choices();
        let tie_trials = (affordable / 16).clamp(USUAL_TRIALS, MOST_TRIALS);
        for number in 0..affordable.clamp(USUAL_TRIALS, MOST_TRIALS) {
            let mut open = doubts.iter().flat_map(|doubt| &doubt.misses);
            let has_enough = number >= if has_choices { tie_trials } else { FEWEST_TRIALS };
            let is_decided =
                open.clone().all(|element| element.is_matched) || open.any(Open::is_hopeless);
            if doubts.is_empty() || has_enough && is_decided {
                break;
            }
            let seed = SplitMix64::new(number).next_u64();
            let is_of_ties = has_choices && number % 2 == 1;
            let trial = if is_of_ties { Trial::NearTies(seed) } else { Trial::Roundings(seed) };
            let tried = self.expect(steps, rows.len(), Some(trial), &mut |_, _| {});
            for doubt in doubts.iter_mut() {
                let row = rows[doubt.nth];
                let mut seen = Vec::new();
                let given = self.cutting.output(calls, &[row], doubt.output);
                tried[doubt.output]
                    .compare(doubt.nth..doubt.nth + 1, given, |miss| seen.push(miss));
                for miss in doubt.weigh(&seen, trial, has_choices) {
                    tally.explained(doubt.output, row, miss);
                }
            }
            doubts.retain(|doubt| !doubt.misses.is_empty());
        }
    }

    /// Passes the elements that some trial matched or reached. Of the others, it returns the one
    /// that is furthest beyond its bound.
    fn worst_unexplained(
        &self,
        rows: &[Row],
        doubts: Vec<Doubt>,
        tally: &mut Tally,
    ) -> Option<Unexplained> {
        let mut left = Vec::new();
        for Doubt { output, nth, misses, .. } in doubts {
            let row = rows[nth];
            for open in misses {
                if open.is_matched {
                    tally.matched(output, row, open.miss);
                } else if open.is_reached && !open.is_steady {
                    tally.explained(output, row, open.miss);
                } else {
                    left.push(Unexplained { output, row, open });
                }
            }
        }
        if self.cutting.has_state() {
            // Later steps only inherit an earlier one's fault.
            let first = left.iter().map(|element| element.row).min()?;
            left.retain(|element| element.row == first);
        }
        let excess = |element: &Unexplained| element.open.miss.error / element.open.miss.bound;
        left.into_iter().rev().max_by(|a, b| excess(a).total_cmp(&excess(b)))
    }

    fn doubts(
        &self,
        calls: &[Slot<'_>],
        rows: &[Row],
        exact: &[Expected],
        scales: &[f64],
        tally: &mut Tally,
    ) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        for (output, expected) in exact.iter().enumerate() {
            for (nth, &row) in rows.iter().enumerate() {
                let most = self.tolerance_at(row) * scales[output];
                let mut misses = Vec::new();
                expected.compare(
                    nth..nth + 1,
                    self.cutting.output(calls, &[row], output),
                    |miss| match miss.is_close(most) {
                        true => tally.explained(output, row, miss),
                        false => misses.push(Open {
                            miss,
                            stray: 0.0,
                            is_matched: false,
                            is_reached: false,
                            is_steady: false,
                        }),
                    },
                );
                doubts.extend((!misses.is_empty()).then_some(Doubt { output, nth, most, misses }));
            }
        }
        doubts
    }

    /// Whether the program compares, ranks or rounds floats.
    fn has_choices(&self) -> bool {
        self.program.nodes().iter().any(|node| {
            let is_of_floats = |of: &Value| self.program.node(*of).dtype != DType::Int;
            node.op.operands().iter().any(is_of_floats)
                && matches!(
                    node.op,
                    Op::Unary { function: Unary::Floor | Unary::ToInt, .. }
                        | Op::Binary {
                            function: Binary::Less | Binary::LessEqual | Binary::Equal,
                            ..
                        }
                        | Op::Reduce { function: Reduction::ArgMax, .. }
                        | Op::TopK { .. }
                )
        })
    }
}

impl Doubt {
    /// Drops what one trial explains, and returns those of them that rounding merely moved. `seen`
    /// holds the answer's row against the trial's.
    fn weigh(&mut self, seen: &[Miss], trial: Trial, has_choices: bool) -> Vec<Miss> {
        let most = self.most;
        let is_of_ties = matches!(trial, Trial::NearTies(_));
        // So many elements do not all agree by chance: this is how the ties fell.
        if is_of_ties
            && seen.len() >= MANY_ELEMENTS
            && seen.iter().all(|compared| compared.is_close(most))
        {
            self.misses.clear();
        }
        let is_explained = |open: &mut Open| {
            let Miss { element, error, value, bound, .. } = open.miss;
            let stray = distance(value, seen[element].value);
            open.stray = open.stray.max(stray);
            open.is_matched |= has_choices && error > bound && seen[element].is_close(most);
            let margin = if error <= bound { MARGIN_WITHIN_BOUND } else { MARGIN };
            let is_reached = stray.is_finite() && error <= margin * stray;
            open.is_reached |= is_reached && !is_of_ties;
            open.is_steady |= stray == 0.0 && !is_of_ties;
            // A large error may be a tie's doing, which only a match can show.
            let is_small = error <= most || !is_of_ties && (error <= bound || !has_choices);
            is_reached && is_small
        };
        self.misses.extract_if(.., is_explained).map(|open| open.miss).collect()
    }
}
