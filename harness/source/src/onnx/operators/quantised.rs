//! Quantised models. Their integers are small enough for reals to hold exactly, so the arithmetic is on
//! reals. Weights stay in a byte each, and their scale is applied to the product.

use super::call::Lowering::{Many, One};
use super::call::{Call, Operator};
use super::indexing::{gathered, sliced};
use super::making::positions;
use super::products::matmul;
use super::windows::convolved;
use crate::onnx::Tried;
use crate::onnx::element::Element;
use crate::onnx::graph::Quantised;
use crate::onnx::tensor::{Tensor, natural, zip};
use crate::onnx::term::Term;
use overtake_array::ir::Reduction;

/// A sum of this many products of bytes is exact in f32.
const EXACT_TERMS: usize = 256;

pub const OPERATORS: &[Operator] = &[
    ("QuantizeLinear axis block_size output_dtype saturate", One(quantise)),
    ("DequantizeLinear axis block_size", One(dequantise)),
    ("DynamicQuantizeLinear", Many(|c| Ok(quantised_by_range(c.real(0)?)?.into()))),
    ("MatMulInteger", One(integer_product)),
    ("ConvInteger auto_pad dilations group kernel_shape pads strides", One(integer_convolution)),
    ("com.microsoft.DynamicQuantizeMatMul", One(dynamic_product)),
    ("com.microsoft.MatMulIntegerToFloat", One(scaled_product)),
];

/// The parts of [`Quantised`] weights, each in the weights' shape.
pub struct Packed<'g> {
    pub codes: Tensor<'g>,
    pub shift: Tensor<'g>,
    pub scale: Tensor<'g>,
}

impl<'g> Packed<'g> {
    /// If they are quantised alike all along the axis that is summed.
    pub fn of(weights: &Tensor<'g>, summed: usize) -> Option<Self> {
        let held = weights.compact(weights.order()).ok()?;
        let Quantised { codes, shift, scale } = *weights.graph.quantised.borrow().get(&held)?;
        let [codes, shift, scale] = [codes, shift, scale].map(|part| weights.holding(part));
        (shift.repeats(summed) && scale.repeats(summed)).then_some(Self { codes, shift, scale })
    }

    /// If each of a convolution's filters has one scale, which is then a list, and no shift.
    pub fn by_filter(filters: &Tensor<'g>) -> Tried<Option<Self>> {
        let rank = filters.rank();
        let packed = Self::of(filters, 1)
            .filter(|_| (2..rank).all(|axis| Self::of(filters, axis).is_some()));
        let Some(packed) = packed else { return Ok(None) };
        let list = |all: &Tensor<'g>| {
            (1..rank).try_fold(all.clone(), |all, axis| sliced(&all, axis, 0, 1, 1))
        };
        let is_centred = list(&packed.shift)?.numbers("zero point")?.iter().all(|&x| x == 0.0);
        let scale = list(&packed.scale)?;
        Ok(is_centred.then_some(Self { scale, ..packed }))
    }
}

/// A scale or a zero point, shaped to meet the first input: one number, or one for each place or block
/// along an axis.
fn parameter<'g>(c: &Call<'g>, index: usize) -> Tried<Option<Tensor<'g>>> {
    let Some(given) = c.filled(index) else { return Ok(None) };
    if given.count() == 1 {
        return given.reshaped(&[]).map(Some);
    }
    let input = c.input(0)?;
    let axis = c.axis(1)?;
    match c.int("block_size", 0)? {
        0 => given.reshaped(&[vec![input.shape[axis]], vec![1; input.rank() - 1 - axis]].concat()),
        size => {
            let length = input.shape[axis];
            let suits = size > 0
                && given.rank() == input.rank()
                && given.shape[axis] == length.div_ceil(size as usize);
            require!(suits, "blocks of {size} in {:?} do not suit {:?}", input.shape, given.shape);
            gathered(given, axis, &positions(c.graph, length, 1)?.map(|at| at / size as f64)?)
        }
    }
    .map(Some)
}

/// As a real, and 0 if there is none.
fn zero_point<'g>(c: &Call<'g>, given: Option<&Tensor<'g>>) -> Tried<Tensor<'g>> {
    given.map_or_else(|| Tensor::of_reals(c.graph, &[], &[0.0]), Tensor::real)
}

fn saturated<'g>(x: Term<'g>, element: Element) -> Term<'g> {
    let (least, greatest) = element.range().into_inner();
    x.max(least as f64).min(greatest as f64).already_whole()
}

fn quantise<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let scale = parameter(c, 1)?.ok_or("it has no scale")?.real()?;
    let zero = parameter(c, 2)?;
    let element = match (&zero, c.int("output_dtype", 0)?) {
        (Some(zero), _) => zero.element,
        (_, 0) => Element::U8,
        (_, code) => Element::from_code(code)?,
    };
    require!(
        matches!(element, Element::Whole { bits: ..=16, .. }),
        "it is not supported for {element}"
    );
    let operands = [&c.input(0)?.real()?, &scale, &zero_point(c, zero.as_ref())?];
    zip(operands, element, |[x, scale, zero]| saturated((x / scale).round() + zero, element))
}

/// `(integers - zero) · scale`. Known bytes are noted, so that a product can keep them.
fn restored<'g>(integers: &Tensor<'g>, zero: &Tensor<'g>, scale: &Tensor<'g>) -> Tried<Tensor<'g>> {
    require!(
        !integers.element.is_real() && scale.element.is_real(),
        "it needs integers, and a real scale"
    );
    let reals = integers.real()?;
    let result = zip([&reals, zero, scale], scale.element, |[x, zero, scale]| (x - zero) * scale)?;
    if let Element::Whole { bits: 8, signed } = integers.element
        && result.is_known()
        && result.shape == integers.shape
        && result.count() > 1
    {
        let offset = if signed { 0.0 } else { 128.0 };
        let held = |part: &Tensor<'g>| part.lifted(result.rank())?.compact(result.order());
        let codes = held(&reals.map(|x| x - offset)?)?;
        let parts = Quantised {
            codes,
            shift: held(&zero.map(|zero| offset - zero)?)?,
            scale: held(scale)?,
        };
        integers.graph.quantised.borrow_mut().insert(held(&result)?, parts);
    }
    Ok(result)
}

fn dequantise<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let scale = parameter(c, 1)?.ok_or("it has no scale")?;
    restored(c.input(0)?, &zero_point(c, parameter(c, 2)?.as_ref())?, &scale)
}

/// Bytes, their scale and their zero point, for a range that has 0 and all of the input.
fn quantised_by_range<'g>(input: &Tensor<'g>) -> Tried<[Tensor<'g>; 3]> {
    let reach = |x: &Tensor<'g>| {
        x.reduced(Reduction::Max, &natural(x.rank()))?.reshaped(&[])?.map(|x| x.max(0.0))
    };
    let below = reach(&input.map(|x| -x)?)?;
    let scale = reach(input)?.with(&below, |above, below| {
        let range = above + below;
        range.equal(0.0).choose(range.number(1.0), range / 255.0)
    })?;
    let zero = zip([&below, &scale], Element::U8, |[below, scale]| {
        saturated((below / scale).round(), Element::U8)
    })?;
    let operands = [input, &scale, &zero.real()?];
    let bytes = zip(operands, Element::U8, |[x, scale, zero]| {
        saturated((x / scale).round() + zero, Element::U8)
    })?;
    Ok([bytes, scale, zero])
}

/// An operand less its zero point. A list of those lies along the axis that is `from_end` before the last.
fn centred<'g>(
    c: &Call<'g>,
    integers: &Tensor<'g>,
    zero: Option<&Tensor<'g>>,
    from_end: usize,
) -> Tried<Tensor<'g>> {
    let zero = zero_point(c, zero)?;
    let zero = match zero.shape[..] {
        [length] => zero.reshaped(&[vec![length], vec![1; from_end]].concat())?,
        _ => zero,
    };
    restored(integers, &zero, &Tensor::of_reals(c.graph, &[], &[1.0])?)
}

/// A cast to a real, which nearly always follows, takes the product as it is. Only the integers themselves
/// need it to be summed in exact pieces.
fn integer_product<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let left = centred(c, c.input(0)?, c.filled(2), 1)?;
    let right = centred(c, c.input(1)?, c.filled(3), 0)?;
    let product = matmul(&left, &right)?;
    let depth = left.shape[left.rank() - 1];
    let piece = |first: usize| {
        let length = EXACT_TERMS.min(depth - first);
        let left = sliced(&left, left.rank() - 1, first, length, 1)?;
        let right = sliced(&right, right.rank().saturating_sub(2), first, length, 1)?;
        zip([&matmul(&left, &right)?], Element::I32, |[x]| x.whole())
    };
    let mut firsts = (EXACT_TERMS..depth).step_by(EXACT_TERMS);
    let exact = firsts.try_fold(piece(0)?, |sum, first| sum.with(&piece(first)?, |x, y| x + y))?;
    zip([&exact, &product], Element::I32, |[exact, product]| exact.made_from(product))
}

fn integer_convolution<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = centred(c, c.input(0)?, c.filled(2), 0)?;
    let filters = centred(c, c.input(1)?, c.filled(3), c.input(1)?.rank().saturating_sub(1))?;
    zip([&convolved(c, &input, &filters)?], Element::I32, |[x]| x.already_whole())
}

fn dynamic_product<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let [bytes, scale, zero] = quantised_by_range(c.real(0)?)?;
    let product =
        matmul(&centred(c, &bytes, Some(&zero), 0)?, &centred(c, c.input(1)?, c.filled(3), 0)?)?;
    c.plus(zip([&product, &scale, c.real(2)?], scale.element, |[x, a, b]| x * (a * b))?, 4)
}

fn scaled_product<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let left = centred(c, c.input(0)?, c.filled(4), 1)?;
    let product = matmul(&left, &centred(c, c.input(1)?, c.filled(5), 0)?)?;
    c.plus(zip([&product, c.real(2)?, c.real(3)?], c.real(2)?.element, |[x, a, b]| x * (a * b))?, 6)
}
