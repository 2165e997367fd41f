//! What an output should hold, and how far each element of an answer is from that.

use std::collections::HashSet;
use std::ops::Range;

use ndarray::Axis;
use overtake_array::ir::{Op, Ranked, Reduction};
use overtake_array::{DType, Port, Precision, Program, Value};
use overtake_baselines::{Bounded, Rounding, Tensor, best_first};

use super::tolerance::least_scale;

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

/// One output, for the rows of a piece.
pub(crate) struct Expected {
    basis: Basis,
    /// The largest finite magnitude.
    pub(super) scale: f64,
    /// The output's floats, or the scores that its positions point to.
    floats: Vec<Element>,
    /// The output's integers or positions.
    ints: Vec<i64>,
    /// For each lane of a ranking, the positions that rounding could bring into it, in order, with
    /// their scores.
    near_ties: Vec<Vec<(i64, f64)>>,
}

#[derive(Clone, Copy)]
struct Element {
    value: f64,
    bound: f64,
}

/// One element of an answer, beside what it should be.
#[derive(Clone, Copy)]
pub(super) struct Miss {
    /// Counts from the start of the first row that was compared.
    pub element: usize,
    /// Infinite for NaN, for a wrong integer, and for a position that is far off or repeated.
    pub error: f64,
    /// The reference's float, and how far from it a sound engine's may be. Zero for an integer.
    pub value: f64,
    pub bound: f64,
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
        let dtype = output.dtype;
        let mut value = output.value;
        while let Op::Reshape { of, .. } = program.node(value).op {
            value = of;
        }
        match program.node(value).op {
            Op::Reduce { function: Reduction::ArgMax, of, axis }
                if program.node(of).dtype != DType::Int =>
            {
                Self { dtype, value: of, ranked: Some((Axis(axis), 1)) }
            }
            Op::TopK { of, k, gives: Ranked::Ids } => {
                Self { dtype, value: of, ranked: Some((Axis(program.node(of).shape.len() - 1), k)) }
            }
            _ => Self { dtype, value: output.value, ranked: None },
        }
    }

    /// What [`Expected`] keeps of an element. A position is kept with its score, and again among its
    /// lane's near ties, where one more is allowed for.
    pub fn element_bytes(&self) -> usize {
        let position = size_of::<i64>() + 2 * size_of::<(i64, f64)>();
        size_of::<Element>() + if self.ranked.is_some() { position } else { 0 }
    }
}

impl Expected {
    pub(super) fn new(basis: Basis, precision: Precision) -> Self {
        let scale = least_scale(precision);
        Self { basis, scale, floats: Vec::new(), ints: Vec::new(), near_ties: Vec::new() }
    }

    /// Adds the rows of one of the reference's calls. `answer` is its basis's value.
    pub(super) fn extend(&mut self, answer: &Tensor<Bounded>, rounding: &Rounding) {
        let floats = match answer {
            Tensor::Ints(ints) => return self.ints.extend(ints),
            Tensor::Floats(floats) => floats,
        };
        let magnitudes = floats.iter().map(|x| x.value.abs());
        self.scale = magnitudes.filter(|x| x.is_finite()).fold(self.scale, f64::max);
        let Some((axis, k)) = self.basis.ranked else {
            let element = |&x: &Bounded| Element { value: x.value, bound: rounding.bound(x) };
            return self.floats.extend(floats.iter().map(element));
        };
        for lane in floats.lanes(axis) {
            let best = best_first(lane, k, |x| x.value);
            // Either of two scores may have moved.
            let element = |&at: &usize| Element {
                value: lane[at].value,
                bound: 2.0 * rounding.bound(lane[at]),
            };
            self.floats.extend(best.iter().map(element));
            self.ints.extend(best.iter().map(|&at| at as i64));
            let last = element(&best[k - 1]);
            let is_near =
                |x: Bounded| distance(x.value, last.value) <= last.bound + rounding.bound(x);
            let near = (0..).zip(lane).filter(|(_, x)| x.value >= last.value || is_near(**x));
            self.near_ties.push(near.map(|(at, x)| (at, x.value)).collect());
        }
    }

    pub(super) fn holds_nan(&self) -> bool {
        self.floats.iter().any(|element| element.value.is_nan())
    }

    pub(super) fn bytes(&self) -> usize {
        let near_ties = self.near_ties.iter().map(|lane| size_of_val(&lane[..]));
        size_of_val(&self.floats[..]) + size_of_val(&self.ints[..]) + near_ties.sum::<usize>()
    }

    /// Shows `visit` each element of `given`, which is an answer's part for some `rows`.
    #[inline]
    pub(super) fn compare(&self, rows: Range<usize>, given: &[u8], mut visit: impl FnMut(Miss)) {
        let dtype = self.basis.dtype;
        let length = given.len() / dtype.bytes(1) / rows.len();
        let elements = rows.start * length..rows.end * length;
        if !dtype.is_int() {
            let number = |x| {
                if dtype == DType::Double { Number::Double(x) } else { Number::Float(x as f32) }
            };
            for (element, &Element { value, bound }) in self.floats[elements].iter().enumerate() {
                let got = dtype.read(given, element);
                let error = distance(value, got);
                visit(Miss {
                    element,
                    error,
                    value,
                    bound,
                    got: number(got),
                    expected: number(value),
                });
            }
            return;
        }
        let mut taken = HashSet::new();
        for (element, at) in elements.enumerate() {
            let got = dtype.read_int(given, element);
            let Element { value, bound } =
                self.floats.get(at).copied().unwrap_or(Element { value: 0.0, bound: 0.0 });
            let score = match self.basis.ranked {
                None => (got == self.ints[at]).then_some(value),
                Some((_, k)) => {
                    if at % k == 0 {
                        taken.clear();
                    }
                    let lane = &self.near_ties[at / k];
                    let found = lane.binary_search_by_key(&got, |&(position, _)| position).ok();
                    found.filter(|_| taken.insert(got)).map(|index| lane[index].1)
                }
            };
            let error = score.map_or(f64::INFINITY, |score| distance(value, score));
            let expected = Number::Int(self.ints[at]);
            visit(Miss { element, error, value, bound, got: Number::Int(got), expected });
        }
    }
}

/// Never NaN, which would pass every comparison.
#[inline]
pub(super) fn distance(expected: f64, got: f64) -> f64 {
    match (expected - got).abs() {
        _ if expected == got => 0.0,
        distance if distance.is_nan() => f64::INFINITY,
        distance => distance,
    }
}

impl Miss {
    /// Whether it is within its own bound, and within `most`.
    #[inline]
    pub fn is_close(&self, most: f64) -> bool {
        self.error <= self.bound.min(most)
    }
}
