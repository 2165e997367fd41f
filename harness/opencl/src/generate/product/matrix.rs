//! Fits the product of halves that runs on a matrix instruction.

use overtake_device::{Facts, Shape};
use overtake_plan::Product;

use super::multiplication::Multiplication;
use crate::generate::expression::Writer;
use crate::generate::matrix::{self, WAVE, with_instruction};
use crate::generate::template::{Template, numbers};

/// The constants of `product_matrix.cl`.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    rows: usize,
    columns: usize,
    depth: usize,
    /// The waves: down, across, and along K.
    waves: [usize; 3],
    steps: usize,
}

const fn tile([rows, columns, depth]: [usize; 3], waves: [usize; 3], steps: usize) -> Tile {
    Tile { rows, columns, depth, waves, steps }
}

/// With each is its rate in large products on an H100 or H200, as a percentage of the second one's.
const TILES: &[(Tile, usize)] = &[
    (tile([128, 128, 32], [2, 2, 1], 3), 120),
    (tile([64, 128, 32], [2, 2, 1], 3), 100),
    (tile([128, 64, 32], [2, 2, 1], 4), 90),
    (tile([64, 64, 64], [2, 2, 1], 3), 87),
    (tile([64, 64, 32], [2, 2, 1], 4), 85),
    (tile([32, 64, 64], [1, 2, 2], 4), 72),
    (tile([128, 32, 32], [4, 1, 1], 4), 62),
    (tile([32, 32, 128], [1, 1, 4], 3), 55),
];

/// What filling a tile and finishing it take, as a length of K.
const ENDS: usize = 128;

/// The largest tile's ends take longer, and a compute unit needs several such groups to hide their waits.
const LARGEST_CELLS: usize = 128 * 128;
const LARGEST_ENDS: usize = 300;

/// A wait for memory, in the multiplications that a compute unit could do meanwhile at 1% of that rate.
const LATENCY: usize = 10_000;

impl Tile {
    fn group(self) -> usize {
        WAVE * self.waves.iter().product::<usize>()
    }

    /// The operands as halves, and then a band of results, in floats.
    fn shared(self) -> usize {
        let [down, _, slices] = self.waves;
        let operands = self.steps * (self.rows + self.columns) * self.depth / 2;
        operands.max(slices * 16 * down * (self.columns + 8))
    }

    fn groups(self, Shape { batches, m, n, .. }: Shape) -> usize {
        batches * m.div_ceil(self.rows) * n.div_ceil(self.columns)
    }
}

/// The tile with which the busiest compute unit should finish first. `None` without the instruction, and
/// where a tile would be mostly empty.
pub(super) fn choose(whole: Multiplication<'_>, facts: &Facts) -> Option<Tile> {
    let shape = whole.shape();
    let runs = |(tile, _): &&(Tile, usize)| {
        4 * tile.shared() as u64 <= facts.local_bytes
            && tile.group() <= facts.group_limit
            && tile.columns.is_multiple_of(whole.pool)
            && (tile.rows * tile.columns < LARGEST_CELLS
                || tile.groups(shape) > facts.compute_units)
    };
    let time = |&&(tile, rate): &&(Tile, usize)| {
        let turns = tile.groups(shape).div_ceil(facts.compute_units) as u128;
        let ends = if tile.rows * tile.columns < LARGEST_CELLS { ENDS } else { LARGEST_ENDS };
        let length = shape.k.next_multiple_of(tile.depth) + ends;
        let work = turns * (tile.rows * tile.columns * length) as u128 / rate as u128;
        let waits = shape.k.div_ceil(tile.depth) * LATENCY / (tile.steps - 1);
        (work.max(waits as u128), work)
    };
    let is_large = shape.m > Product::FEW_ROWS && shape.n.min(shape.k) >= 16;
    let (tile, _) = TILES.iter().filter(runs).min_by_key(time)?;
    (facts.matrix_instruction && is_large).then_some(*tile)
}

pub(super) fn template(
    chunk: Multiplication<'_>,
    tile: Tile,
    facts: &Facts,
    writer: &Writer<'_>,
) -> Template {
    let Tile { rows, columns, depth, waves: [down, across, slices], steps } = tile;
    let p = chunk.product;
    let left = writer.left_alignment(p, if p.left.column_stride == 1 { p.k } else { p.m }, 8);
    let right = writer.alignment(&p.right, if p.right.row_stride == 1 { p.k } else { chunk.n }, 8);
    Template {
        text: with_instruction!(facts, "../../kernels/product_matrix.cl"),
        schedule: format!("matrix instruction, {rows}×{columns}×{depth}"),
        constants: numbers([
            ("TILE_ROWS", rows),
            ("TILE_COLUMNS", columns),
            ("DEPTH", depth),
            ("DOWN", down),
            ("ACROSS", across),
            ("SLICES", slices),
            ("STEPS", steps),
            ("SPARE", tile.shared()),
            ("LEFT_ALIGNED", (left == 8).into()),
            ("RIGHT_ALIGNED", (right == 8).into()),
        ]),
        size: p.m,
        group: tile.group(),
        groups: tile.groups(chunk.shape()),
        cells_per_group: rows * columns,
        shared: tile.shared() + matrix::spare(facts, tile.group()),
    }
}
