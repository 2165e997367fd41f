//! Axes whose ticks are round numbers, in the words that the tables use.

use std::ops::Range;

use overtake_array::text;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::words::compact;

const MOST_TICKS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub name: String,
    pub(super) ticks: Vec<(f64, String)>,
    range: Range<f64>,
    logarithmic: bool,
}

impl Axis {
    /// Logarithmic, with ticks at powers of two, or of ten if the sizes run from one to another.
    /// A size of 0 lies at the axis's start, a step before the others.
    pub fn sizes(name: &str, sizes: impl Iterator<Item = f64>) -> Self {
        let mut has_zero = false;
        let (low, high) = extent(sizes.inspect(|&size| has_zero |= size == 0.0));
        let powers = |base: f64| {
            let all = std::iter::successors(Some(1.0), move |power| Some(power * base));
            all.take_while(|&power| power <= high).filter(|&power| power >= low).collect::<Vec<_>>()
        };
        let tens = powers(10.0);
        let decimal = tens.len() > 1 && tens.first() == Some(&low) && tens.last() == Some(&high);
        let mut ticks = if decimal || high > 1e5 && tens.len() > 2 { tens } else { powers(2.0) };
        if ticks.len() < 2 {
            ticks = if low < high { vec![low, high] } else { vec![low] };
        }
        let margin = libm::pow(high / low, 0.03).max(1.02);
        let ticks = has_zero.then_some(0.0).into_iter().chain(thinned(ticks));
        let ticks = ticks.map(|size| (size, text::count(size as u64))).collect();
        let start = low / if has_zero { 2.0 * margin } else { margin };
        Self { name: name.to_owned(), ticks, range: start..high * margin, logarithmic: true }
    }

    /// Logarithmic, from the power of ten below the sizes to a `margin` above them, with short ticks.
    pub(super) fn decades(sizes: impl Iterator<Item = f64>, margin: f64) -> Self {
        let (least, most) = extent(sizes);
        let low = ten_to(libm::log10(least) as i32);
        let high = most.max(10.0 * low);
        let powers = (0..20).map(ten_to).filter(|power| (low..=high * margin).contains(power));
        let label = |size: f64| match size as u64 {
            1_000 => "1k".to_owned(),
            size => compact(size).replace(".0", ""),
        };
        let ticks = powers.map(|size| (size, label(size))).collect();
        Self { name: String::new(), ticks, range: low / margin..high * margin, logarithmic: true }
    }

    /// Logarithmic, over all the `values`.
    pub fn amounts(
        name: &str,
        values: impl Iterator<Item = f64>,
        label: fn(f64) -> String,
    ) -> Self {
        let (low, high) = extent(values);
        let low = low / 1.15;
        let high = high * 1.15;
        let round = |steps: &'static [f64]| {
            (-12..20).flat_map(move |power| steps.iter().map(move |step| step * ten_to(power)))
        };
        let within = |steps| round(steps).filter(|x| (low..=high).contains(x)).collect::<Vec<_>>();
        let ladders: [&[f64]; 4] = [
            &[1.0, 1.2, 1.4, 1.6, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],
            &[1.0, 2.0, 3.0, 5.0, 7.0],
            &[1.0, 2.0, 5.0],
            &[1.0],
        ];
        let fitting = ladders.into_iter().map(within).find(|ticks| ticks.len() <= MOST_TICKS + 1);
        let ticks = fitting.unwrap_or_else(|| thinned(within(&[1.0])).collect());
        let ticks = ticks.into_iter().map(|x| (x, label(x))).collect();
        Self { name: name.to_owned(), ticks, range: low..high, logarithmic: true }
    }

    /// Keeps few enough ticks that their labels stay apart on an axis of this `length`.
    pub(super) fn spaced(&self, length: i32, label_width: impl Fn(&str) -> i32) -> Self {
        let edges = |(value, label): &(f64, String)| {
            let middle = self.map(value, (0, length));
            (middle - label_width(label) / 2, middle + label_width(label) / 2)
        };
        let every = |step| self.ticks.iter().step_by(step).cloned().collect::<Vec<_>>();
        let is_clear = |ticks: &Vec<_>| ticks.windows(2).all(|t| edges(&t[0]).1 < edges(&t[1]).0);
        let ticks = (1..=self.ticks.len()).map(every).find(is_clear).unwrap_or_default();
        Self { ticks, ..self.clone() }
    }

    /// Linear, from zero to a round number at or above `high`.
    pub fn from_zero(name: &str, high: f64, label: fn(f64) -> String) -> Self {
        let mut steps = (-3..20).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * ten_to(power)));
        let step = steps.find(|step| high / step <= 7.0).unwrap_or(high);
        let count = (high / step).ceil().max(1.0);
        let ticks =
            (0..=count as u32).map(|n| f64::from(n) * step).map(|x| (x, label(x))).collect();
        Self { name: name.to_owned(), ticks, range: 0.0..count * step, logarithmic: false }
    }

    /// A place at 0, 1, 2 and so on for each of the `labels`. At most `shown` of them are written,
    /// and the last always is.
    pub fn places(name: &str, labels: Vec<String>, shown: usize) -> Self {
        let count = labels.len();
        let every = labels.len().div_ceil(shown).max(1);
        let places = labels.into_iter().enumerate().rev().step_by(every).rev();
        let ticks = places.map(|(place, label)| (place as f64, label)).collect();
        Self { name: name.to_owned(), ticks, range: -0.5..count as f64 - 0.5, logarithmic: false }
    }
}

fn ten_to(power: i32) -> f64 {
    libm::pow(10.0, power.into())
}

/// The least and the greatest of those that a logarithm can take.
fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let usable = values.filter(|x| x.is_finite() && *x > 0.0).map(|x| (x, x));
    usable.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1.0, 1.0))
}

fn thinned(ticks: Vec<f64>) -> impl Iterator<Item = f64> {
    let every = ticks.len().div_ceil(MOST_TICKS).max(1);
    ticks.into_iter().step_by(every)
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let place = |x: f64| if self.logarithmic { libm::log(x) } else { x };
        let start = place(self.range.start);
        let end = place(self.range.end);
        let share = ((place(*value) - start) / (end - start)).clamp(0.0, 1.0);
        first + (share * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let light = hint.weight().allow_light_points();
        self.ticks.iter().filter(|_| !light).map(|(value, _)| *value).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|(at, _)| at == value);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        axis.ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_few() {
        let sizes = |low, high| labels(Axis::sizes("", [low, high].into_iter()));
        assert_eq!(sizes(1.0, 8192.0), "1 4 16 64 256 1,024 4,096");
        assert_eq!(sizes(1e3, 1e6), "1,000 10,000 100,000 1,000,000");
        assert_eq!(sizes(1e5, 1e6), "100,000 1,000,000");
        assert_eq!(labels(Axis::sizes("", [0.0, 1.0, 4.0].into_iter())), "0 1 2 4");
        assert_eq!([sizes(100.0, 120.0), sizes(7.0, 7.0)], ["100 120", "7"]);
        let amounts =
            |low, high| labels(Axis::amounts("", [low, high].into_iter(), |x| x.to_string()));
        assert_eq!(amounts(3.0, 1e5), "10 100 1000 10000 100000");
        assert_eq!(amounts(10.0, 100.0), "10 20 30 50 70 100");
        assert_eq!(amounts(450.0, 450.0), "400 500");
        assert_eq!(labels(Axis::from_zero("", 431.0, |x| x.to_string())), "0 100 200 300 400 500");
    }
}
