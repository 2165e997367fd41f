//! A device engine's choices, and their form in a [`Schedule`].

use std::collections::BTreeMap;

use overtake_array::{Schedule, text};

use crate::Facts;
use crate::facts::FEWEST_REGISTERS;

/// With none of them made, a call copies the batch whole and launches each stage in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The pieces of a batch whose uploads, kernels and readbacks overlap.
    pub chunks: Option<usize>,
    /// The rows that one group takes through the whole program.
    pub chain_rows: Option<usize>,
    /// The items in a group, where no tile decides that.
    pub group: Option<usize>,
    pub vector_width: Option<usize>,
    /// Kernels use the host's own buffers, so nothing is copied.
    pub in_place: bool,
    /// The same on a discrete card, whose kernels then read and write them through the link.
    pub over_link: bool,
    /// Residents stay on the host and cross the link in each call, as far as it takes to fit so many bytes.
    pub stream_weights_in: Option<usize>,
    pub tiles: BTreeMap<Shape, Tile>,
    pub burst: Option<usize>,
    pub fallback: Option<Fallback>,
}

/// Plainer kernels, for a driver that refuses the usual ones. Each gives up all that those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fallback {
    /// Small tiles and groups, and no extension but f64.
    SmallKernels = 1,
    /// No local memory, and no vectors.
    NoLocalMemory,
    /// A kernel for each operation.
    Unfused,
}

impl Fallback {
    pub const ALL: [Self; 3] = [Self::SmallKernels, Self::NoLocalMemory, Self::Unfused];

    /// The facts from which its kernels are written.
    pub fn lowered(self, facts: &Facts) -> Facts {
        let mut facts = facts.clone();
        facts.group_limit = facts.group_limit.min(64);
        facts.item_registers = facts.item_registers.min(FEWEST_REGISTERS);
        facts.matrix_instruction = false;
        facts.f16 = false;
        if self >= Self::NoLocalMemory {
            facts.local_bytes = 0;
            facts.vector_width = 1;
            // These kernels leave most of a card's lanes idle, so a watchdog needs shorter launches.
            facts.clock_mhz = facts.clock_mhz.div_ceil(16);
        }
        facts
    }
}

/// `batches` products of `m × k` by `k × n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub batches: usize,
    pub m: usize,
    pub k: usize,
    pub n: usize,
}

/// The block of a product's results that one work-group computes, and how its items share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub item_rows: usize,
    pub item_columns: usize,
    pub slices: usize,
}

impl Tile {
    pub(crate) const FIELDS: [&str; 6] =
        ["rows", "columns", "depth", "item_rows", "item_columns", "slices"];

    pub(crate) fn sizes(&self) -> [usize; 6] {
        [self.rows, self.columns, self.depth, self.item_rows, self.item_columns, self.slices]
    }

    pub fn sums(&self) -> usize {
        self.item_rows * self.item_columns
    }

    pub fn group(&self) -> usize {
        self.rows * self.columns / self.sums() * self.slices
    }

    /// Why no device could run it, if so.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        let item = |size: usize| size.is_multiple_of(4) && size <= 16;
        if self.sizes().iter().any(|size| !(1..=1024).contains(size)) {
            Some("each size must be from 1 to 1024")
        } else if !item(self.item_rows) || !item(self.item_columns) {
            Some("item_rows and item_columns must be 4, 8, 12 or 16")
        } else if !self.rows.is_multiple_of(self.item_rows) {
            Some("rows must be a multiple of item_rows")
        } else if !self.columns.is_multiple_of(self.item_columns) {
            Some("columns must be a multiple of item_columns")
        } else if !self.depth.is_multiple_of(4) || !self.depth.is_multiple_of(2 * self.slices) {
            Some("depth must be a multiple of 4, and of twice the slices")
        } else {
            None
        }
    }
}

impl From<[usize; 6]> for Tile {
    fn from([rows, columns, depth, item_rows, item_columns, slices]: [usize; 6]) -> Self {
        Self { rows, columns, depth, item_rows, item_columns, slices }
    }
}

impl std::fmt::Display for Tile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rows, columns, depth, item_rows, item_columns, slices } = self;
        write!(f, "{rows}×{columns}×{depth}, {item_rows}×{item_columns} an item")?;
        if *slices > 1 { write!(f, ", {slices} slices") } else { Ok(()) }
    }
}

impl Shape {
    fn key(&self) -> String {
        format!("{}x{}x{}x{}", self.batches, self.m, self.k, self.n)
    }

    fn from_key(key: &str) -> Option<Self> {
        let sizes: Vec<usize> = key.split('x').map(|n| n.parse().ok()).collect::<Option<_>>()?;
        <[usize; 4]>::try_from(sizes).ok().map(Self::from)
    }
}

impl From<[usize; 4]> for Shape {
    fn from([batches, m, k, n]: [usize; 4]) -> Self {
        Self { batches, m, k, n }
    }
}

impl From<&Schedule> for Settings {
    /// Settings of other engines, and values that mean nothing, are left out.
    fn from(schedule: &Schedule) -> Self {
        let get = |name: &str| schedule.settings.get(name).map(|&n| n as usize).filter(|&n| n > 0);
        let tiles = schedule.settings.keys().filter_map(|name| {
            let key = name.strip_suffix(".rows")?;
            let tile =
                Tile::from(Tile::FIELDS.map(|field| get(&format!("{key}.{field}")).unwrap_or(0)));
            Shape::from_key(key).zip(tile.flaw().is_none().then_some(tile))
        });
        Self {
            chunks: get(Schedule::CHUNKS),
            chain_rows: get("chain_rows"),
            group: get("group"),
            vector_width: get("vector_width"),
            in_place: get("in_place").is_some(),
            over_link: get(Schedule::OVER_LINK).is_some(),
            stream_weights_in: get(Schedule::STREAM_WEIGHTS_IN),
            tiles: tiles.collect(),
            burst: schedule.burst,
            fallback: get("fallback").and_then(|level| Fallback::ALL.get(level - 1).copied()),
        }
    }
}

impl Settings {
    /// Those that are made, but for the tiles and the burst.
    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, usize)> + use<> {
        let all = [
            (Schedule::CHUNKS, self.chunks),
            ("chain_rows", self.chain_rows),
            ("group", self.group),
            ("vector_width", self.vector_width),
            ("in_place", self.in_place.then_some(1)),
            (Schedule::OVER_LINK, self.over_link.then_some(1)),
            (Schedule::STREAM_WEIGHTS_IN, self.stream_weights_in),
            ("fallback", self.fallback.map(|level| level as usize)),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    pub fn schedule(&self) -> Schedule {
        let mut schedule = Schedule::default();
        schedule.burst = self.burst;
        schedule.settings.extend(self.named().map(|(name, n)| (name.to_owned(), n as u64)));
        for (shape, tile) in &self.tiles {
            let names = Tile::FIELDS.map(|field| format!("{}.{field}", shape.key()));
            schedule.settings.extend(names.into_iter().zip(tile.sizes().map(|n| n as u64)));
        }
        schedule
    }
}

impl std::fmt::Display for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let named = self.named().map(|(name, n)| {
            if ["in_place", Schedule::OVER_LINK].contains(&name) {
                name.into()
            } else {
                format!("{name} {n}")
            }
        });
        let tiles =
            (!self.tiles.is_empty()).then(|| text::counted(self.tiles.len() as u64, "tuned tile"));
        match &named.chain(tiles).collect::<Vec<_>>()[..] {
            [] => f.write_str("plain"),
            parts => f.write_str(&parts.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_survives_a_schedule() {
        let settings = Settings {
            chunks: Some(2),
            chain_rows: Some(3),
            group: Some(64),
            vector_width: Some(4),
            in_place: true,
            over_link: true,
            stream_weights_in: Some(1 << 32),
            tiles: [([1, 2, 3, 4].into(), [64, 96, 16, 4, 12, 2].into())].into(),
            burst: Some(32),
            fallback: Some(Fallback::NoLocalMemory),
        };
        assert_eq!(Settings::from(&settings.schedule()), settings);
        assert_eq!(Settings::default().schedule(), Schedule::default());
    }
}
