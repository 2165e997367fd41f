//! A seeded simulation of whole runs whose crossing is known: the pilot's sizes, the planned rounds and
//! the extra ones. Only the times are made up.

use std::collections::{BTreeMap, BTreeSet};

use overtake_array::{Point, SplitMix64};
use overtake_measure::analysis::{Course, Summary, next_rounds};
use overtake_measure::record::{Block, Entry, Record};
use overtake_measure::run::sizes_near;
use overtake_measure::{BLAS, Nanos, OPENCL};

use crate::scripted::batch;
use crate::support::Tested;

const RUNS: u64 = 1000;
const PLANNED_ROUNDS: u32 = 6;

/// Of the logarithm of a block's time. The figures are those of runs on an H200 and its 16-core host.
struct Noise {
    /// Standard deviations: of what all of a worker's blocks share, and of each block's own part.
    process: f64,
    block: f64,
    /// The share of blocks that stall, and take up to twice as long.
    stalls: f64,
}

const CPU_NOISE: Noise = Noise { process: 0.11, block: 0.065, stalls: 0.06 };
const CARD_NOISE: Noise = Noise { process: 0.05, block: 0.04, stalls: 0.03 };

struct Simulation {
    random: SplitMix64,
    crossing: f64,
    /// The share of the card's time at the crossing that does not grow with the size. The less it is,
    /// the flatter the curves meet.
    fixed_share: f64,
}

impl Simulation {
    fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.random.uniform() - 0.5).sum()
    }

    /// One worker's nanoseconds for a call at each size. Without noise, both take 50 µs at the crossing.
    fn worker(&mut self, engine: &str, sizes: &[u64]) -> Vec<f64> {
        let (noise, fixed) =
            if engine == BLAS { (CPU_NOISE, 0.05) } else { (CARD_NOISE, self.fixed_share) };
        let process = noise.process * self.normal();
        let time = |&size: &u64| {
            let usual = 50_000.0 * (fixed + (1.0 - fixed) * size as f64 / self.crossing);
            let stalls = self.random.uniform() < noise.stalls;
            let stall = if stalls { 1.0 + self.random.uniform() } else { 1.0 };
            usual * stall * (process + noise.block * self.normal()).exp()
        };
        sizes.iter().map(time).collect()
    }

    /// The powers of two, and what a pilot adds to them.
    fn sizes(&mut self) -> Vec<u64> {
        let asked: Vec<u64> = (0..=13).map(|power| 1 << power).collect();
        let times = self.worker(BLAS, &asked).into_iter().zip(self.worker(OPENCL, &asked));
        let curve: BTreeMap<u64, f64> =
            asked.iter().copied().zip(times.map(|(cpu, card)| (cpu / card).ln())).collect();
        [asked, sizes_near(&curve, |_, _| true)].concat()
    }

    /// Returns the result, and the rounds that it took. `real` lends all but the points and the times.
    fn run(&mut self, real: &Record) -> Tested<(Course, u32)> {
        let model = real.entries.iter().find_map(|entry| match entry {
            Entry::Block(block) => Some(block),
            _ => None,
        });
        let model = model.ok_or("the record has no block")?;
        let mut record = real.clone();
        record.entries.retain(|entry| matches!(entry, Entry::Engine(_)));
        let sizes = self.sizes();
        record.entries.extend(sizes.iter().map(|&size| Entry::Point {
            point: batch(size),
            cost: Default::default(),
            added: !size.is_power_of_two(),
            items: None,
            read_bytes: None,
        }));
        let both = |&size: &u64| [BLAS, OPENCL].map(|engine| (engine.to_owned(), batch(size)));
        let all: BTreeSet<(String, Point)> = sizes.iter().flat_map(both).collect();

        let mut due = (all, PLANNED_ROUNDS);
        let mut done = 0;
        loop {
            let (cells, count) = &due;
            for (round, engine) in (done..done + count).flat_map(|n| [(n, BLAS), (n, OPENCL)]) {
                let its_cells = cells.iter().filter(|(name, _)| name == engine);
                let sizes: Vec<u64> = its_cells.map(|(_, point)| point.batch()).collect();
                for (&size, time) in sizes.iter().zip(self.worker(engine, &sizes)) {
                    record.entries.push(Entry::Block(Block {
                        engine: engine.to_owned(),
                        point: batch(size),
                        round,
                        calls_ns: vec![Nanos::rounded(time)],
                        ..model.clone()
                    }));
                }
            }
            done += count;
            record.entries.push(Entry::End);
            let summary = Summary::new(&record);
            record.entries.pop();
            match next_rounds(&summary, done) {
                Some(next) => due = next,
                None => return Ok((summary.findings[0].course.ok_or("no verdict")?, done)),
            }
        }
    }
}

#[test]
fn the_range_covers_a_known_crossing_nine_times_in_ten_with_its_extra_rounds() -> Tested {
    let real = Record::parse(include_bytes!("../fixtures/record-v1.jsonl"))?;
    for fixed_share in [0.95, 0.6, 0.35] {
        let mut covered = 0;
        let mut narrow = 0;
        let mut extended = 0;
        for seed in 0..RUNS {
            let mut random = SplitMix64::new(seed);
            let crossing = 20.0 * 100f64.powf(random.uniform());
            let (course, rounds) = Simulation { random, crossing, fixed_share }.run(&real)?;
            // Any other result counts as a miss.
            if let Course::Overtakes { low: Some(low), high: Some(high), .. } = course {
                covered += u64::from((low as f64..=high as f64).contains(&crossing));
                narrow += u64::from(high as f64 <= 2.5 * low as f64);
            }
            extended += u64::from(rounds > PLANNED_ROUNDS);
        }
        let counts = format!("{covered} covered, {narrow} narrow, {extended} extended");
        println!("{fixed_share}: {counts}");
        assert!(covered >= RUNS * 9 / 10, "{counts}");
        assert!(narrow >= RUNS * 8 / 10, "a range that is always wide would cover too: {counts}");
        assert!(extended >= RUNS / 4, "the extra rounds must be part of this: {counts}");
    }
    Ok(())
}
