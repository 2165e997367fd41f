//! Finds the arrays that are padded for their windows. Such an array is written straight into a buffer
//! whose padding is filled once, so a convolution costs no copy, and its kernel tests no bounds.

use std::collections::HashMap;

use overtake_array::ir::{Op, Scalar, Unary};
use overtake_array::{Program, Value};

use crate::Halo;
use crate::layout::{Layout, Source};

/// A join that only pads an array.
#[derive(Clone)]
pub(crate) struct Padded {
    pub array: Value,
    pub halo: Halo,
}

impl Halo {
    pub(crate) fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|lengths| lengths.iter().sum()).collect()
    }

    /// Where the array lies in a buffer that has this halo.
    pub(crate) fn interior(&self, source: Source) -> Layout {
        let axes = self.axes.iter().enumerate();
        axes.fold(Layout::dense(source, &self.shape()), |layout, (axis, &[before, length, _])| {
            layout.slice(axis, before, length, 1)
        })
    }
}

/// By join. It has those that pad one axis on the way to one that windows are taken of.
pub(crate) fn find(program: &Program) -> HashMap<Value, Padded> {
    let mut found = HashMap::new();
    for node in program.nodes() {
        if let Op::Windows { of, .. } = node.op {
            padded(program, of, &mut found);
        }
    }
    found
}

fn padded(program: &Program, join: Value, found: &mut HashMap<Value, Padded>) -> Option<Padded> {
    let Op::Concat { parts, axis } = &program.node(join).op else { return None };
    let at = parts.iter().position(|&part| constant(program, part).is_none())?;
    let fill = constant(program, *parts.iter().find(|&&part| part != parts[at])?)?;
    let length = |parts: &[Value]| {
        let each = parts.iter().map(|&part| {
            (constant(program, part) == Some(fill)).then(|| program.node(part).shape[*axis])
        });
        each.sum::<Option<usize>>()
    };
    let before = length(&parts[..at])?;
    let after = length(&parts[at + 1..])?;
    let inner = padded(program, parts[at], found).filter(|inner| inner.halo.fill == fill);
    let mut whole = inner.unwrap_or_else(|| {
        let axes = program.node(parts[at]).shape.iter().map(|&length| [0, length, 0]).collect();
        Padded { array: parts[at], halo: Halo { fill, axes } }
    });
    whole.halo.axes[*axis][0] += before;
    whole.halo.axes[*axis][2] += after;
    found.insert(join, whole.clone());
    Some(whole)
}

/// A program's constants are finite, so it writes minus infinity as the logarithm of 0.
fn constant(program: &Program, value: Value) -> Option<Scalar> {
    match program.node(value).op {
        Op::Constant { value } => Some(value),
        Op::Broadcast { of, .. } | Op::Reshape { of, .. } => constant(program, of),
        Op::Unary { function: Unary::Log, of } => (constant(program, of)? == Scalar::Float(0.0))
            .then_some(Scalar::Float(f64::NEG_INFINITY)),
        _ => None,
    }
}
