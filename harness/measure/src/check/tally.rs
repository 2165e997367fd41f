//! What the elements of some calls come to. An error that rounding explains still fails if it is
//! near the size of the output itself, since a wrong answer would then look the same.

use std::collections::{BTreeMap, BTreeSet};

use super::expected::Miss;
use super::pieces::Row;
use super::tolerance::least_scale;
use super::{Checked, Checker, Slot};
use crate::MissingCell;

/// No error passes that is more than this share of its output's size.
const LARGEST_SHARE: f64 = 1.0 / 16.0;

/// Elements are classed by their bounds, a factor of 16 to a class. An output's size, for one of its
/// elements, is the largest magnitude in the classes up to this many above the element's own. So a
/// mask or one huge column, whose bounds are far larger, sets no size for the rest.
const CLASSES_ABOVE: usize = 2;
const CLASSES: usize = 512;

/// Of an output with at least this many elements, at most a quarter may pass by matching some trial
/// or other.
pub(super) const MANY_ELEMENTS: usize = 16;

pub(super) struct Tally {
    outputs: Vec<Output>,
    /// The rows that need trials, each with its worst error as a share of its bound.
    pub doubted: BTreeMap<Row, f64>,
    /// The calls that passed by trials.
    pub widened: BTreeSet<usize>,
}

#[derive(Clone)]
struct Output {
    /// By class: the largest magnitude, and the worst error that rounding explains.
    largest: Vec<f64>,
    worst: BTreeMap<usize, (Row, Miss)>,
    worst_errors: Vec<f64>,
    elements: usize,
    /// Those that passed by a near tie, and the first of them.
    matched: usize,
    first_matched: Option<(Row, Miss)>,
}

#[inline]
fn class(miss: &Miss) -> usize {
    (miss.bound.to_bits() >> 54) as usize % CLASSES
}

impl Tally {
    pub fn new(outputs: usize) -> Self {
        let empty = Output {
            largest: vec![0.0; CLASSES],
            worst: BTreeMap::new(),
            worst_errors: vec![0.0; CLASSES],
            elements: 0,
            matched: 0,
            first_matched: None,
        };
        Self { outputs: vec![empty; outputs], doubted: BTreeMap::new(), widened: BTreeSet::new() }
    }

    /// Takes in an element, and says whether it is within its bound and within `most`.
    #[inline]
    pub fn screen(&mut self, output: usize, row: Row, miss: Miss, most: f64) -> bool {
        let errors = &mut self.outputs[output];
        errors.elements += 1;
        let largest = &mut errors.largest[class(&miss)];
        if miss.value.abs() > *largest && miss.value.is_finite() {
            *largest = miss.value.abs();
        }
        let is_close = miss.is_close(most);
        if is_close {
            self.explained(output, row, miss);
        }
        is_close
    }

    pub fn doubt(&mut self, row: Row, miss: &Miss) {
        let worst = self.doubted.entry(row).or_default();
        *worst = worst.max(miss.error / miss.bound);
    }

    /// Notes an error that rounding explains.
    #[inline]
    pub fn explained(&mut self, output: usize, row: Row, miss: Miss) {
        let errors = &mut self.outputs[output];
        let class = class(&miss);
        if miss.error > errors.worst_errors[class] {
            errors.worst_errors[class] = miss.error;
            errors.worst.insert(class, (row, miss));
        }
    }

    /// Notes an element that is right if a near tie fell the other way.
    pub fn matched(&mut self, output: usize, row: Row, miss: Miss) {
        let errors = &mut self.outputs[output];
        errors.matched += 1;
        errors.first_matched.get_or_insert((row, miss));
    }

    /// Each output's largest magnitude, or `least`.
    pub fn scales(&self, least: f64) -> Vec<f64> {
        self.outputs
            .iter()
            .map(|errors| errors.largest.iter().fold(least, |a, b| b.max(a)))
            .collect()
    }

    pub fn absorb(&mut self, other: Self) {
        self.doubted.extend(other.doubted);
        self.widened.extend(other.widened);
        for (output, theirs) in other.outputs.into_iter().enumerate() {
            theirs.worst.into_values().for_each(|(row, miss)| self.explained(output, row, miss));
            let errors = &mut self.outputs[output];
            errors
                .largest
                .iter_mut()
                .zip(theirs.largest)
                .for_each(|(errors, x)| *errors = errors.max(x));
            errors.elements += theirs.elements;
            errors.matched += theirs.matched;
            errors.first_matched = errors.first_matched.or(theirs.first_matched);
        }
    }

    pub fn conclude(
        self,
        checker: &Checker<'_>,
        calls: &[Slot<'_>],
    ) -> Result<Checked, MissingCell> {
        let least = least_scale(checker.coarsest);
        let mut worst_error = 0f64;
        for (output, errors) in self.outputs.iter().enumerate() {
            let up_to =
                |class: usize| errors.largest.iter().take(class + 1).fold(0.0, |a, b| b.max(a));
            let largest = up_to(CLASSES);
            let refuse = |(row, miss): &(Row, Miss), why: &str| {
                let element = checker.describe(calls, output, *row, miss);
                Err(checker.unverifiable(format!("{element}, and {why}")))
            };
            for (&class, worst) in errors.worst.iter().rev() {
                // What underflows is small beside any output that does not.
                let size = up_to(class + CLASSES_ABOVE).max(largest.min(least));
                if worst.1.error > LARGEST_SHARE * size {
                    return refuse(worst, "rounding alone can move it so far");
                }
                worst_error = worst_error.max(worst.1.error / largest.max(least));
            }
            if let Some(first) = &errors.first_matched
                && errors.elements >= MANY_ELEMENTS
                && 4 * errors.matched > errors.elements
            {
                return refuse(first, "rounding alone decides much of this output");
            }
        }
        Ok(Checked {
            calls: calls.len() as u32,
            widened: self.widened.len() as u32,
            worst_error: worst_error as f32,
            ..Checked::default()
        })
    }
}
