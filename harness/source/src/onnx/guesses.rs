//! Settles what the command line leaves open, by trying the model: which dimensions are the batch, the
//! sizes of the others, and the formats that it computes in.

use std::collections::BTreeSet;

use overtake_array::{Point, Precision};

use super::file::File;
use super::inputs::{Leaders, Signature};
use super::lower::{Lowered, Types, lower};
use super::{Options, Tried};

/// What is tried where the usual size is ruled out: a second of speech, and then ever shorter ones.
const OTHER_LENGTHS: [usize; 12] = [16_000, 1024, 512, 256, 64, 32, 16, 8, 4, 3, 2, 1];

/// The nodes that may be lowered in all, so that a model which no size suits is refused quickly.
const PATIENCE: usize = 100_000;

pub struct Settled {
    pub signature: Signature,
    /// Those of the reals that depend on an input. Empty if no size was found to suit the model.
    pub precisions: Vec<Precision>,
}

/// So many rows, with the first size that was typed for each dimension.
pub fn first_point(signature: &Signature, options: &Options, rows: u64) -> Point {
    let dims = signature.flags.iter().map(|flag| {
        let text = options.dims.get(&flag.name).unwrap_or(&flag.default);
        let first = text.split([',', '.']).next().and_then(|size| size.trim().parse().ok());
        (flag.name.as_str(), first.unwrap_or(1))
    });
    dims.collect::<Point>().with(Point::BATCH, signature.fixed.map_or(rows, |rows| rows as u64))
}

pub fn settle(file: &File, options: &Options) -> Tried<Settled> {
    let attempt = |signature: &Signature, rows| -> Option<Lowered> {
        lower(file, signature, &first_point(signature, options, rows), Types::WIDEST).ok()
    };
    let mut signature = Signature::new(file, options, Leaders::Apart)?;
    // With one row, two dimensions that must be equal could broadcast.
    if signature.has_other_leaders() && attempt(&signature, 2).is_none() {
        let joined = Signature::new(file, options, Leaders::Batch)?;
        signature = if attempt(&joined, 2).is_some() { joined } else { signature };
    }
    let rows = signature.filed_rows.filter(|_| attempt(&signature, 1).is_none()).unwrap_or(1);
    let tries = (PATIENCE / file.nodes.len().max(1)).max(2);
    let mut all = [signature.clone()].into_iter().chain(others(file, &signature)).take(tries);
    let found = all.find_map(|other| Some((attempt(&other, rows as u64)?.precisions, other)));
    let (precisions, signature) = found.unwrap_or_else(|| (Vec::new(), signature.clone()));
    Ok(Settled { signature, precisions })
}

/// The same with other guesses: for each dimension alone, and for all at once. A weight's shape may be
/// what decides one.
fn others<'a>(file: &File, signature: &'a Signature) -> impl Iterator<Item = Signature> + use<'a> {
    let guessed = &signature.guessed;
    let of_weights: BTreeSet<usize> = file.weights.values().flat_map(|w| w.shape.clone()).collect();
    let lengths = OTHER_LENGTHS.into_iter().chain(of_weights).filter(|&length| length > 0);
    lengths.flat_map(move |length| {
        let choices = guessed.chunks(1).chain((guessed.len() > 1).then_some(&guessed[..]));
        choices.map(move |flags| {
            let mut other = signature.clone();
            flags.iter().for_each(|&flag| other.flags[flag].default = length.to_string());
            other
        })
    })
}
