//! A transposed convolution. Each place within a stride is an ordinary convolution by some of the filter's
//! taps, so nothing is multiplied by the zeros that would lie between the inputs.

use super::call::Lowering::One;
use super::call::{Call, Operator};
use super::indexing::{gathered, sliced};
use super::windows::{Sweep, filtered, sizes_of, with_bias};
use crate::onnx::tensor::Tensor;
use crate::onnx::{Tried, limits};

pub const OPERATORS: &[Operator] = &[(
    "ConvTranspose auto_pad dilations group kernel_shape output_padding output_shape pads strides",
    One(convolve),
)];

/// One axis of the result.
struct Spread {
    stride: usize,
    dilation: usize,
    /// The filter's taps that meet one place.
    taps: usize,
    /// What is cut from the start of the full result, and what is kept.
    cut: usize,
    length: usize,
}

fn spreads(c: &Call<'_>, extents: &[usize], sizes: &[usize]) -> Tried<Vec<Spread>> {
    let rank = sizes.len();
    let strides = sizes_of(c, "strides", rank, 1)?;
    let dilations = sizes_of(c, "dilations", rank, 1)?;
    let pads = sizes_of(c, "pads", 2 * rank, 0)?;
    let extra = sizes_of(c, "output_padding", rank, 0)?;
    let padding = c.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
    let asked = c.ints("output_shape")?.map(|shape| limits::shape_of(&shape)).transpose()?;
    let each = (0..rank).map(|axis| {
        let stride = strides[axis];
        let dilation = dilations[axis];
        let span = (sizes[axis] - 1).saturating_mul(dilation).saturating_add(1);
        limits::require_at_most(span.saturating_add(stride), limits::LISTED, "places of a filter")?;
        let full = (extents[axis] - 1).saturating_mul(stride).saturating_add(span + extra[axis]);
        let asked =
            asked.as_ref().and_then(|shape| shape.iter().nth_back(rank - 1 - axis).copied());
        let asked =
            asked.or(padding.starts_with("SAME").then(|| extents[axis].saturating_mul(stride)));
        let (cut, length) = match asked {
            Some(length) if padding == "SAME_UPPER" => (full.saturating_sub(length) / 2, length),
            Some(length) => (full.saturating_sub(length).div_ceil(2), length),
            None => (pads[axis], full.saturating_sub(pads[axis] + pads[axis + rank])),
        };
        require!(length > 0, "its pads leave nothing");
        limits::require_shape(&[length])?;
        Ok(Spread { stride, dilation, taps: span.div_ceil(stride), cut, length })
    });
    each.collect()
}

/// Replaces an axis of the filters with two: the place within a stride, and the taps that meet it.
fn by_place<'g>(filters: &Tensor<'g>, axis: usize, spread: &Spread) -> Tried<Tensor<'g>> {
    let &Spread { stride, dilation, taps, .. } = spread;
    let size = filters.shape[axis];
    let offsets =
        (0..stride).flat_map(|place| (0..taps).rev().map(move |tap| tap * stride + place));
    let (ids, is_tap): (Vec<i64>, Vec<f64>) = offsets
        .map(|offset| {
            let is_tap = offset.is_multiple_of(dilation) && offset / dilation < size;
            (if is_tap { (offset / dilation) as i64 } else { 0 }, f64::from(is_tap))
        })
        .unzip();
    let graph = filters.graph;
    let picked = gathered(filters, axis, &Tensor::of_ints(graph, &[stride, taps], &ids)?)?;
    let shape = [vec![stride, taps], vec![1; filters.rank() - 1 - axis]].concat();
    picked.with(&Tensor::of_reals(graph, &shape, &is_tap)?, |x, is_tap| x * is_tap)
}

fn convolve<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.real(0)?;
    let filters = c.real(1)?;
    let groups = c.int("group", 1)? as usize;
    let suits = input.rank() > 2
        && input.rank() == filters.rank()
        && input.shape[1] == filters.shape[0]
        && input.count().min(filters.count()) > 0
        && input.shape[1].is_multiple_of(groups);
    require!(suits, "{groups} groups of filters {:?} do not suit {:?}", filters.shape, input.shape);
    let rank = input.rank() - 2;
    let spreads = spreads(c, &input.shape[2..], &filters.shape[2..])?;
    let depth = filters.shape[0] / groups;
    let each = filters.shape[1];

    // From [group, depth, filter, place, tap, place, tap..] to [group, places.., filter, depth, taps..].
    let mut parts = filters.reshaped(&[&[groups, depth], &filters.shape[1..]].concat())?;
    for (nth, spread) in spreads.iter().enumerate().rev() {
        parts = by_place(&parts, 3 + nth, spread)?;
    }
    let places = (0..rank).map(|nth| 3 + 2 * nth);
    let axes = [0].into_iter().chain(places.clone()).chain([2, 1]).chain(places.map(|at| at + 1));
    let strides: Vec<usize> = spreads.iter().map(|spread| spread.stride).collect();
    let count = groups * each * strides.iter().product::<usize>();
    let shape = [count, depth].into_iter().chain(spreads.iter().map(|spread| spread.taps));
    let parts = parts.transposed(&Vec::from_iter(axes)).reshaped(&Vec::from_iter(shape))?;

    let sweeps = spreads.iter().zip(&input.shape[2..]).map(|(spread, &extent)| {
        let count = (spread.cut + spread.length).div_ceil(spread.stride);
        Sweep {
            extent,
            size: spread.taps,
            stride: 1,
            dilation: 1,
            pads: [spread.taps - 1, 0],
            count,
        }
    });
    let sums = filtered(input, &parts, groups, sweeps.collect())?;

    // From [batch, group, places.., filter, counts..] to [batch, count, place.., group, filter].
    let batch = input.shape[0];
    let counts = &sums.shape[2..];
    let spaced = (0..rank).flat_map(|nth| [3 + rank + nth, 2 + nth]);
    let axes: Vec<usize> = [0].into_iter().chain(spaced).chain([1, 2 + rank]).collect();
    let apart = sums.reshaped(&[&[batch, groups], &strides[..], &[each], counts].concat())?;
    let lengths = counts.iter().zip(&strides).map(|(count, stride)| count * stride);
    let shape: Vec<usize> = [batch].into_iter().chain(lengths).chain([groups * each]).collect();
    let channels_second: Vec<usize> = [0, rank + 1].into_iter().chain(1..=rank).collect();
    let mut result = apart.transposed(&axes).reshaped(&shape)?.transposed(&channels_second);
    for (nth, spread) in spreads.iter().enumerate() {
        result = sliced(&result, 2 + nth, spread.cut, spread.length, 1)?;
    }
    with_bias(result, c.optional(2))
}
