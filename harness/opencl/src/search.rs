//! The values of each knob that are worth trying on an OpenCL device.

use overtake_array::{Program, Schedule};
use overtake_plan::RowWise;

use crate::Candidates;
use crate::generate::{likely_tiles, shapes};
use crate::launch_plan::{LaunchPlan, plan};
use overtake_device::{Knob, SearchSpace, Settings, Shape};

/// Tiles that are tried for a product. Those further down the list are far behind on paper.
const MOST_TILES: usize = 8;

/// A chunk that moves less is all overhead.
const LEAST_CHUNK_BYTES: u64 = 128 << 10;

/// One program's schedules on one device.
pub struct Tunable<'a> {
    pub candidates: Candidates<'a>,
    pub program: &'a Program,
}

impl SearchSpace for Tunable<'_> {
    fn starts(&self) -> Vec<Schedule> {
        self.candidates.of(self.program, None).iter().map(Settings::schedule).collect()
    }

    fn knobs(&self) -> Vec<Knob> {
        self.candidates.knobs(self.program)
    }

    fn variations(&self, best: &Schedule, knob: Knob) -> Vec<Schedule> {
        let variations = self.candidates.variations(self.program, &best.into(), knob);
        variations.iter().map(Settings::schedule).collect()
    }

    fn describe(&self, schedule: &Schedule) -> String {
        Settings::from(schedule).to_string()
    }
}

impl Candidates<'_> {
    /// Those that matter most come first.
    pub fn knobs(&self, program: &Program) -> Vec<Knob> {
        let mut shapes: Vec<Shape> = shapes(&plan(program, self.facts)).collect();
        shapes.sort_by_key(|&s| {
            (std::cmp::Reverse(s.batches as u128 * (s.m * s.k) as u128 * s.n as u128), s)
        });
        shapes.dedup();
        let knobs =
            [Knob::Chain, Knob::Transfers].into_iter().chain(shapes.into_iter().map(Knob::Tile));
        knobs.chain([Knob::Group, Knob::VectorWidth]).collect()
    }

    /// The settings that differ from `best` in this knob, can run, and make another call than it does.
    pub fn variations(&self, program: &Program, best: &Settings, knob: Knob) -> Vec<Settings> {
        let changed = |change: &dyn Fn(&mut Settings)| {
            let mut settings = best.clone();
            change(&mut settings);
            settings
        };
        let batch = RowWise::analyse(program).map_or(1, |rows| rows.batch());
        let on_cpu = self.facts.local_bytes == 0;
        let all: Vec<Settings> = match knob {
            Knob::Chain if self.can_chain(program) => {
                let usual = self.chain_rows(batch);
                let rows = [usual, usual / 2, 2 * usual, 4 * usual].map(|n| Some(n.max(1)));
                let chained =
                    |chain_rows| Settings { chain_rows, tiles: [].into(), ..best.clone() };
                rows.into_iter()
                    .chain([None])
                    .map(|rows| self.with_tiles(program, chained(rows)))
                    .collect()
            }
            Knob::Transfers if self.can_lend() => vec![changed(&|s| s.in_place = !s.in_place)],
            Knob::Transfers => {
                let cost = program.cost();
                let most = ((cost.fresh_bytes + cost.output_bytes) / LEAST_CHUNK_BYTES).max(1);
                let counts = [1, 2, 3, 4, 6, 8, 12, 16].into_iter().filter(|&n| n as u64 <= most);
                let moved = |chunks, over_link| Settings { chunks, over_link, ..best.clone() };
                let copied = counts.map(|n| moved(Some(n).filter(|&n| n > 1), false));
                copied.chain(self.can_reach_host().then(|| moved(None, true))).collect()
            }
            Knob::Tile(shape) if best.chain_rows.is_none() => {
                let tiles = likely_tiles(&plan(program, self.facts), shape, self.facts)
                    .into_iter()
                    .take(MOST_TILES);
                tiles.map(|tile| changed(&|s| _ = s.tiles.insert(shape, tile))).collect()
            }
            Knob::Group => {
                let groups = if on_cpu { [256, 32, 8] } else { [256, 128, 64] };
                groups.map(|n| changed(&|s| s.group = Some(n))).into()
            }
            Knob::VectorWidth => {
                let widths: &[usize] = if on_cpu { &[16, 8, 4] } else { &[4, 1] };
                widths.iter().map(|&n| changed(&|s| s.vector_width = Some(n))).collect()
            }
            Knob::Chain | Knob::Tile(_) => Vec::new(),
        };
        let essence = |settings: &Settings| {
            let call = LaunchPlan::admitted(program, self.facts, settings).ok()?;
            let sources: Vec<String> =
                call.kernels.into_iter().map(|kernel| kernel.source).collect();
            Some((sources, call.chunk_rows, call.in_place))
        };
        let mut seen = vec![None, essence(best)];
        let mut is_new = |settings: &Settings| {
            let its_essence = essence(settings);
            let new = !seen.contains(&its_essence);
            seen.push(its_essence);
            new
        };
        all.into_iter().filter(|settings| is_new(settings)).collect()
    }
}
