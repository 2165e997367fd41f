//! The sizes to measure, from flags such as `--batch 1..256,1936`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use overtake_array::{About, Flag, Point, text};

use crate::Refusal;

pub(crate) const LARGEST_SIZE: u64 = u32::MAX as u64;

/// An open-ended sweep goes up to this many times the largest size that was asked for.
pub(crate) const FURTHEST: u64 = 16;
const MOST_POINTS: usize = 2000;

/// One flag's values.
#[derive(Clone, Debug, Default)]
struct Sizes {
    values: BTreeSet<u64>,
    /// Those of them that were typed, or are landmarks.
    named: BTreeSet<u64>,
    ranges: Vec<RangeInclusive<u64>>,
}

/// Every combination of the flags' values.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The flag along which a crossover is found.
    axis: String,
    sizes: BTreeMap<String, Sizes>,
    /// The switches that each point is measured with too.
    twins: Vec<&'static str>,
    open_ended: bool,
}

impl Sweep {
    /// `typed` holds what the user gave for some of the workload's flags, and the rest take their
    /// defaults.
    pub fn new(about: &About, typed: &BTreeMap<String, String>) -> Result<Self, Refusal> {
        let mut sizes = BTreeMap::new();
        for flag in &about.flags {
            let default = Some(&flag.default).filter(|default| !default.is_empty());
            let given = typed.get(&flag.name).filter(|_| !flag.is_fixed);
            let Some(text) = given.or(default) else { continue };
            let parsed = parse(text, flag)
                .map_err(|problem| Refusal(format!("{}: {problem}", flag.typed(text))))?;
            sizes.insert(flag.name.clone(), parsed);
        }
        let count = sizes.values().fold(1usize, |n, sizes| n.saturating_mul(sizes.values.len()));
        if count > MOST_POINTS {
            let count = text::count(count as u64);
            let most = text::count(MOST_POINTS as u64);
            return Err(Refusal(format!("that is {count} points; a run takes at most {most}")));
        }
        let swept = || {
            about.flags.iter().filter(|f| sizes.get(&f.name).is_some_and(|s| s.values.len() > 1))
        };
        let asked = swept().find(|flag| typed.contains_key(&flag.name));
        let axis = asked
            .or(swept().next())
            .or(about.flags.first())
            .map_or(Point::BATCH, |flag| &flag.name)
            .to_owned();
        Ok(Self { axis, sizes, twins: Vec::new(), open_ended: false })
    }

    /// The same sweep, with each call a burst of this many batches.
    #[must_use]
    pub fn streamed(self, batches: u64) -> Self {
        self.at(crate::stream::FLAG, batches)
    }

    /// The same sweep, with each call timed from the start of its process.
    #[must_use]
    pub fn of_whole_runs(self) -> Self {
        self.at(Point::WHOLE_RUN, 1)
    }

    pub fn has_whole_runs(&self) -> bool {
        self.sizes.contains_key(Point::WHOLE_RUN)
    }

    /// The same sweep, with this one size for a flag.
    #[must_use]
    pub fn at(mut self, flag: &str, size: u64) -> Self {
        self.sizes.insert(flag.to_owned(), Sizes { values: [size].into(), ..Sizes::default() });
        self
    }

    /// The same sweep, and after it the same again with a switch, so that one run shows what that changes.
    #[must_use]
    pub fn with_twins(mut self, switch: &'static str) -> Self {
        self.twins.push(switch);
        self
    }

    /// The same sweep, where a range on the axis is only the place to start looking for a crossover.
    /// Of its powers of two it keeps every other one, since a run adds what it needs.
    #[must_use]
    pub fn open_ended(mut self) -> Self {
        if let Some(Sizes { values, named, .. }) = self.sizes.get_mut(&self.axis) {
            let is_beside_named =
                |size: u64| named.range(size - size / 10..=size + size / 10).next().is_some();
            values.retain(|&size| {
                named.contains(&size) || size.ilog2() % 2 == 0 && !is_beside_named(size)
            });
        }
        Self { open_ended: true, ..self }
    }

    pub fn axis(&self) -> &str {
        &self.axis
    }

    pub fn points(&self) -> Vec<Point> {
        let plain = self.sizes.iter().fold(vec![Point::default()], |points, (flag, sizes)| {
            let each =
                |point: Point| sizes.values.iter().map(move |&n| point.clone().with(flag, n));
            points.into_iter().flat_map(each).collect::<Vec<_>>()
        });
        self.twins.iter().fold(plain, |points, switch| {
            let twins = points.iter().map(|point| point.clone().with(switch, 1));
            points.iter().cloned().chain(twins).collect()
        })
    }

    /// Its points, and all that a run might add to them.
    pub fn reachable(&self) -> Vec<Point> {
        let mut wider = self.clone();
        if let Some(Sizes { values, .. }) = wider.sizes.get_mut(&self.axis) {
            let furthest = FURTHEST * values.last().copied().unwrap_or(1);
            let round = (0..32).flat_map(|power| [1 << power, 3 << power]);
            let round = round.filter(|&size| size <= furthest.min(LARGEST_SIZE));
            values.extend(round.filter(|&size| self.may_fill(size, size)));
        }
        wider.points()
    }

    /// Whether sizes may be added between these two on the axis. A plain list is measured as given.
    pub(crate) fn may_fill(&self, low: u64, high: u64) -> bool {
        let mut ranges = self.axis_ranges().iter();
        self.is_open_ended() || ranges.any(|range| range.contains(&low) && range.contains(&high))
    }

    /// Whether sizes may be added beyond the axis's ends.
    pub(crate) fn is_open_ended(&self) -> bool {
        self.open_ended && !self.axis_ranges().is_empty()
    }

    /// A point's flags off the axis, and its size along it.
    pub(crate) fn locate(&self, point: &Point) -> (Point, u64) {
        (point.clone().without(&self.axis), point.get(&self.axis).unwrap_or(1))
    }

    fn axis_ranges(&self) -> &[RangeInclusive<u64>] {
        self.sizes.get(&self.axis).map_or(&[], |sizes| &sizes.ranges)
    }
}

fn parse(text: &str, Flag { landmarks, may_be_zero, .. }: &Flag) -> Result<Sizes, String> {
    let size = |text: &str| if *may_be_zero && text.trim() == "0" { Ok(0) } else { size(text) };
    let mut sizes = Sizes::default();
    for item in text.split(',') {
        let Some((first, last)) = item.split_once("..") else {
            sizes.named.insert(size(item)?);
            continue;
        };
        let first = size(first)?;
        let last = size(last.strip_prefix('=').unwrap_or(last))?;
        if first > last {
            return Err(format!("a range runs upward; write {last}..{first}"));
        }
        let is_inside = |size: &u64| (first..last).contains(size);
        sizes.values.extend((0..64).map(|power| 1 << power).filter(is_inside));
        sizes.named.extend(landmarks.iter().copied().filter(is_inside).chain([first, last]));
        sizes.ranges.push(first.max(1)..=last);
    }
    sizes.values.extend(&sizes.named);
    Ok(sizes)
}

/// Digits, with `_` between them if wanted, or a form such as `1e6`.
fn size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let number = text.replace('_', "").parse::<f64>().ok().filter(|n| n.fract() == 0.0);
    match number {
        Some(_) if text.len() == 3 && text.starts_with('0') => {
            Err("a comma separates sizes; write a large one without it, as in 1024".to_owned())
        }
        Some(..1.0) => Err("sizes start at 1".to_owned()),
        Some(n) if n > LARGEST_SIZE as f64 => Err(format!(
            "{text} is above the largest size, {}; choose one that fits in memory",
            text::count(LARGEST_SIZE)
        )),
        Some(n) => Ok(n as u64),
        None => Err(format!("{text:?} is not a whole number; write sizes as in 1..256,1936")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sweep(typed: &[(&str, &str)]) -> Result<Sweep, Refusal> {
        let flags = vec![
            Flag::new("width", "", "16", &[]),
            Flag::batch("1", &[100]),
            Flag::new("heads", "", "", &[]),
        ];
        let typed = typed.iter().map(|&(flag, text)| (flag.to_owned(), text.to_owned())).collect();
        Sweep::new(&About::new("w", 1, "", "", flags), &typed)
    }

    #[test]
    fn a_range_has_its_ends_powers_of_two_and_landmarks() -> Result<(), Refusal> {
        let batches = |text| -> Result<Vec<u64>, Refusal> {
            Ok(sweep(&[("batch", text)])?.points().iter().map(Point::batch).collect())
        };
        assert_eq!(batches("20..130")?, [20, 32, 64, 100, 128, 130]);
        assert_eq!(batches("1e3, 1..4,4,2_000")?, [1, 2, 4, 1000, 2000]);
        assert_eq!(batches("5,200")?, [5, 200]);
        Ok(())
    }

    #[test]
    fn the_axis_is_the_first_flag_that_is_swept() -> Result<(), Refusal> {
        assert_eq!(sweep(&[("batch", "1..4")])?.axis(), "batch");
        let both = sweep(&[("batch", "1..4"), ("width", "8,9")])?;
        assert_eq!((both.axis(), both.points().len()), ("width", 6));
        assert_eq!(both.points()[0].get("heads"), None);
        assert_eq!(sweep(&[("heads", "1,2")])?.axis(), "heads");
        Ok(())
    }

    #[test]
    fn only_a_range_gets_more_sizes() -> Result<(), Refusal> {
        let mixed = sweep(&[("batch", "1..512,4096")])?;
        assert!(mixed.may_fill(256, 512) && !mixed.may_fill(512, 4096) && !mixed.is_open_ended());
        let open = sweep(&[("batch", "2..1000,32")])?.open_ended();
        assert!(open.is_open_ended());
        assert_eq!(
            open.points().iter().map(Point::batch).collect::<Vec<_>>(),
            [2, 4, 16, 32, 64, 100, 256, 1000]
        );
        let sizes = |sweep: &Sweep| sweep.reachable().iter().map(Point::batch).collect::<Vec<_>>();
        assert_eq!(sizes(&sweep(&[("batch", "5..12,40")])?), [5, 6, 8, 12, 40]);
        assert_eq!(sizes(&open).last(), Some(&12_288));
        let list = sweep(&[("batch", "1,4096")])?.open_ended();
        assert_eq!(sizes(&list), [1, 4096]);
        assert!(!list.may_fill(1, 4096) && !list.is_open_ended());
        Ok(())
    }
}
