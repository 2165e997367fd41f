//! Resizing, an axis at a time. Each new place is a weighted sum of a few old ones.

use super::call::Lowering::One;
use super::call::{Call, Operator, axes_of};
use super::indexing::gathered;
use crate::onnx::tensor::{Tensor, natural};
use crate::onnx::{Tried, limits};

pub const OPERATORS: &[Operator] = &[
    ("Upsample mode scales", One(resize)),
    (
        "Resize antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside \
         extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
        One(resize),
    ),
];

/// The most old places that one new place rests on.
const MOST_TAPS: usize = 256;

#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    old: usize,
    new: usize,
    scale: f64,
}

struct Method {
    mode: &'static str,
    coordinates: &'static str,
    rounding: &'static str,
    cubic: f64,
    antialias: bool,
    excludes_outside: bool,
}

impl Method {
    fn of(c: &Call<'_>) -> Tried<Self> {
        let is_old = c.export.opset < 11;
        let coordinates = [
            "half_pixel",
            "half_pixel_symmetric",
            "pytorch_half_pixel",
            "align_corners",
            "asymmetric",
        ];
        let roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"];
        Ok(Self {
            mode: c.choice("mode", &["nearest", "linear", "cubic"])?,
            coordinates: if is_old {
                "asymmetric"
            } else {
                c.choice("coordinate_transformation_mode", &coordinates)?
            },
            rounding: if is_old { "" } else { c.choice("nearest_mode", &roundings)? },
            cubic: c.float("cubic_coeff_a", -0.75)?,
            antialias: c.flag("antialias", false)?,
            excludes_outside: c.flag("exclude_outside", false)?,
        })
    }

    /// Where a new place lies among the old ones.
    fn source(&self, Stretch { old, new, scale, .. }: Stretch, at: usize) -> f64 {
        let [old, new, at] = [old, new, at].map(|n| n as f64);
        let centred = (at + 0.5) / scale - 0.5;
        match self.coordinates {
            "asymmetric" => at / scale,
            "align_corners" | "pytorch_half_pixel" if new == 1.0 => 0.0,
            "align_corners" => at * (old - 1.0) / (new - 1.0),
            "half_pixel_symmetric" => old / 2.0 * (1.0 - new / (scale * old)) + centred,
            _ => centred,
        }
    }

    fn nearest(&self, stretch: Stretch, at: usize) -> f64 {
        // A scale is an f32, so a place that is meant to be whole is so only in f32.
        let source = f64::from(self.source(stretch, at) as f32);
        match self.rounding {
            "round_prefer_floor" => (source - 0.5).ceil(),
            "round_prefer_ceil" => (source + 0.5).floor(),
            "ceil" => source.ceil(),
            "" if stretch.scale < 1.0 => source.ceil(),
            _ => source.floor(),
        }
    }

    fn weight(&self, distance: f64) -> f64 {
        let a = self.cubic;
        match distance.abs() {
            x if self.mode == "linear" => (1.0 - x).max(0.0),
            x @ ..=1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            x @ ..2.0 => ((a * x - 5.0 * a) * x + 8.0 * a) * x - 4.0 * a,
            _ => 0.0,
        }
    }

    fn apply<'g>(&self, input: &Tensor<'g>, stretch: Stretch) -> Tried<Tensor<'g>> {
        let Stretch { axis, old, new, scale } = stretch;
        let graph = input.graph;
        let last = old as f64 - 1.0;
        let picked = |places: Vec<f64>| {
            let ids: Vec<i64> = places.iter().map(|at| at.clamp(0.0, last) as i64).collect();
            gathered(input, axis, &Tensor::of_ints(graph, &[new], &ids)?)
        };
        if self.mode == "nearest" {
            return picked((0..new).map(|at| self.nearest(stretch, at)).collect());
        }
        require!(input.element.is_real(), "it is not supported on {}", input.element);
        let narrowing = if self.antialias { scale.min(1.0) } else { 1.0 };
        let reach = (if self.mode == "linear" { 1.0 } else { 2.0 } / narrowing).ceil();
        limits::require_at_most(reach as usize, MOST_TAPS / 2, "places on each side")?;
        let sources: Vec<f64> = (0..new).map(|at| self.source(stretch, at)).collect();
        let place = |source: f64, tap: usize| source.floor() + 1.0 - reach + tap as f64;
        let weight = |source: f64, tap: usize| match place(source, tap) {
            at if self.excludes_outside && !(0.0..=last).contains(&at) => 0.0,
            at => self.weight((at - source) * narrowing),
        };
        let taps = 2 * reach as usize;
        let totals: Vec<f64> =
            sources.iter().map(|&at| (0..taps).map(|tap| weight(at, tap)).sum()).collect();
        let term = |tap: usize| {
            let shares = sources.iter().zip(&totals).map(|(&at, total)| weight(at, tap) / total);
            let shape = [vec![new], vec![1; input.rank() - 1 - axis]].concat();
            let shares = Tensor::of_reals(graph, &shape, &Vec::from_iter(shares))?;
            picked(sources.iter().map(|&at| place(at, tap)).collect())?
                .with(&shares, |x, share| x * share)
        };
        (1..taps).try_fold(term(0)?, |sum, tap| sum.with(&term(tap)?, |x, y| x + y))
    }
}

fn stretches(c: &Call<'_>) -> Tried<Vec<Stretch>> {
    let shape = &c.input(0)?.shape;
    let axes = c.ints("axes")?.map(|axes| axes_of(&axes, shape.len())).transpose()?;
    let axes = axes.unwrap_or_else(|| natural(shape.len()));
    let scales = match c.filled(if c.export.opset < 11 { 1 } else { 2 }) {
        Some(scales) => Some(scales.numbers("scales")?),
        None => c.floats("scales")?,
    };
    let given = scales.clone().map_or_else(|| c.input(3)?.numbers("sizes"), Ok)?;
    require!(given.len() == axes.len(), "{given:?} does not suit {} axes", axes.len());
    let ratios = || axes.iter().zip(&given).map(|(&axis, size)| size / shape[axis] as f64);
    let common =
        match c.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])? {
            "not_larger" => ratios().reduce(f64::min),
            "not_smaller" => ratios().reduce(f64::max),
            _ => None,
        };
    let each = axes.iter().zip(&given).map(|(&axis, &given)| {
        let old = shape[axis];
        let (new, scale) = match (&scales, common) {
            (Some(_), _) => (f64::from(old as f32 * given as f32).floor(), given),
            (_, Some(scale)) => ((old as f64 * scale + 0.5).floor(), scale),
            _ => (given, given / old as f64),
        };
        require!(
            old > 0 && new >= 1.0 && scale.is_finite(),
            "cannot resize an axis of {old} to {new}"
        );
        limits::require_at_most(new as usize, limits::LISTED >> 6, "places along an axis")?;
        Ok(Stretch { axis, old, new: new as usize, scale })
    });
    each.collect()
}

fn resize<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let method = Method::of(c)?;
    let mut changed = stretches(c)?.into_iter().rev().filter(|stretch| stretch.scale != 1.0);
    changed.try_fold(c.input(0)?.clone(), |input, stretch| method.apply(&input, stretch))
}
