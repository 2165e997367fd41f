//! What counts as the same answer.

use std::collections::HashSet;

use ndarray::Axis;
use overtake_array::ir::{Op, Ranked, Reduction};
use overtake_array::{DType, Port, Program, Value};
use overtake_baselines::{Tensor, best_first};

/// What an output is judged by. Positions of the largest floats are judged by the floats that they
/// point to, so that near ties pass.
#[derive(Clone, Copy)]
pub(super) struct Basis {
    pub value: Value,
    /// The axis along which the output holds positions, and how many.
    ranked: Option<(Axis, usize)>,
    /// How the output is stored.
    dtype: DType,
}

/// The worst element of a row.
#[derive(Clone, Copy)]
pub(super) struct Miss {
    /// Counts within the row.
    pub element: usize,
    /// Infinite for NaN, for a wrong integer, and for a position that is impossible or repeated.
    pub distance: f64,
    pub got: Number,
    pub expected: Number,
}

#[derive(Clone, Copy)]
pub(super) enum Number {
    Float(f32),
    Double(f64),
    Int(i64),
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Float(x) => write!(f, "{x:e}"),
            Self::Double(x) => write!(f, "{x:e}"),
            Self::Int(n) => write!(f, "{n}"),
        }
    }
}

impl Basis {
    pub fn of(program: &Program, output: &Port) -> Self {
        let (mut value, dtype) = (output.value, output.dtype);
        while let Op::Reshape { of, .. } = program.node(value).op {
            value = of;
        }
        match program.node(value).op {
            Op::Reduce { function: Reduction::ArgMax, of, axis }
                if program.node(of).dtype == DType::Float =>
            {
                Self { dtype, value: of, ranked: Some((Axis(axis), 1)) }
            }
            Op::TopK { of, k, gives: Ranked::Ids } => {
                Self { dtype, value: of, ranked: Some((Axis(program.node(of).shape.len() - 1), k)) }
            }
            _ => Self { dtype, value: output.value, ranked: None },
        }
    }

    /// The worst element in each row of `length` elements. `answer` is the reference's `value`.
    pub fn misses(self, answer: &Tensor, bytes: &[u8], length: usize) -> Vec<Miss> {
        let (mut misses, mut seen) = (Vec::<Miss>::new(), 0);
        let mut note = |distance, got, expected| {
            let miss = Miss { element: seen % length, distance, got, expected };
            match misses.get_mut(seen / length) {
                Some(worst) if distance > worst.distance => *worst = miss,
                Some(_) => {}
                None => misses.push(miss),
            }
            seen += 1;
        };
        match (answer, self.ranked) {
            (Tensor::Ints(answer), _) => answer.iter().zip(ints(bytes)).for_each(|(&a, b)| {
                note(if a == b { 0.0 } else { f64::INFINITY }, Number::Int(b), Number::Int(a));
            }),
            (Tensor::Floats(answer), None) => {
                let number = |x| {
                    if self.dtype == DType::Double {
                        Number::Double(x)
                    } else {
                        Number::Float(x as f32)
                    }
                };
                answer.iter().zip(floats(self.dtype, bytes)).for_each(|(&a, b)| {
                    note(distance(a, b), number(b), number(a));
                })
            }
            (Tensor::Floats(scores), Some((axis, k))) => {
                let mut given = ints(bytes);
                for lane in scores.lanes(axis) {
                    let mut taken = HashSet::new();
                    for (best, got) in best_first(lane, k).into_iter().zip(&mut given) {
                        let at = usize::try_from(got).ok().filter(|&at| taken.insert(at));
                        let chosen = at.and_then(|at| lane.get(at));
                        let off = chosen.map_or(f64::INFINITY, |&x| distance(lane[best], x));
                        note(off, Number::Int(got), Number::Int(best as i64));
                    }
                }
            }
        }
        misses
    }
}

/// Never NaN, which would pass every comparison.
pub(super) fn distance(expected: f64, got: f64) -> f64 {
    match (expected - got).abs() {
        _ if expected == got => 0.0,
        distance if distance.is_nan() => f64::INFINITY,
        distance => distance,
    }
}

pub(super) fn floats(dtype: DType, bytes: &[u8]) -> impl Iterator<Item = f64> {
    (0..bytes.len() / dtype.bytes(1)).map(move |at| dtype.read(bytes, at))
}

fn ints(bytes: &[u8]) -> impl Iterator<Item = i64> {
    bytes.as_chunks().0.iter().map(|&cell| i64::from_ne_bytes(cell))
}

/// Such as `next_frame[1030, 143]`.
pub(super) fn place(port: &Port, mut element: usize) -> String {
    let mut index = vec![0; port.shape.len()];
    for (coordinate, extent) in index.iter_mut().zip(&port.shape).rev() {
        *coordinate = element % extent;
        element /= extent;
    }
    format!("{}{index:?}", port.name)
}
