//! Fits the tiled product: which tiles a device can run, and which is likely to be fastest.

use overtake_plan::Plan;

use super::multiplication::Multiplication;
use crate::generate::expression::Writer;
use crate::generate::template::{Fitting, Template, numbers};
use overtake_device::Facts;
use overtake_device::{Shape, Tile};

/// The tiles that are tried: rows, columns and depth, an item's rows and columns, and slices. With
/// each is its rate in large products on an H200, as a percentage of the peak, which ranks them.
const TILES: &[([usize; 6], usize)] = &[
    ([128, 128, 8, 16, 8, 1], 76),
    ([128, 128, 8, 8, 8, 1], 75),
    ([64, 128, 16, 8, 8, 2], 72),
    ([128, 64, 16, 8, 8, 2], 71),
    ([128, 128, 16, 8, 8, 1], 71),
    ([128, 256, 8, 8, 16, 1], 70),
    ([256, 128, 8, 16, 8, 1], 69),
    ([128, 192, 8, 8, 12, 1], 69),
    ([64, 64, 32, 8, 8, 4], 67),
    ([128, 64, 16, 8, 8, 1], 66),
    ([64, 96, 16, 4, 12, 2], 59),
    ([64, 96, 32, 8, 12, 4], 59),
    ([32, 64, 32, 4, 8, 4], 53),
    ([64, 64, 16, 4, 4, 1], 51),
    ([64, 32, 32, 8, 4, 4], 51),
    ([32, 32, 16, 4, 4, 1], 43),
    ([32, 32, 32, 4, 4, 4], 41),
    ([32, 48, 64, 4, 12, 8], 38),
    ([16, 32, 64, 4, 4, 8], 27),
];

/// With fewer items than this, a compute unit waits for memory however good their tile is.
const BUSY_ITEMS: usize = 256;

/// What filling a tile and finishing it take, as a length of K.
const ENDS: usize = 48;

/// A step's wait for memory, in the multiplications that a compute unit could do meanwhile at 1% of its peak.
const LATENCY: usize = 2150;

/// Tiles this deep are for products whose few groups would wait through so many steps.
const DEEP: usize = 64;
const MANY_STEPS: usize = 12;

/// The tuned tile, or else the likeliest. `None` where all would be mostly empty.
pub(super) fn choose(whole: Multiplication<'_>, fitting: Fitting<'_>) -> Option<Tile> {
    let shape = whole.shape();
    let facts = fitting.facts;
    let tuned = fitting.settings.tiles.get(&shape).filter(|tile| runs(tile, whole.pool, facts));
    if tuned.is_some() {
        return tuned.copied();
    }
    let mut tiles = ranked(whole, facts).into_iter();
    let tile = tiles.find(|tile| registers(tile) <= facts.item_registers)?;
    let groups = groups(shape, tile);
    // Half-empty tiles still beat reading a long right side once for every few rows.
    let slack = if whole.pool > 1 { 4 } else { 2 };
    let full = slack * shape.batches * shape.m * shape.n >= groups * tile.rows * tile.columns;
    (full && 4 * groups >= facts.compute_units).then_some(tile)
}

/// The shape of each of a plan's products.
pub(crate) fn shapes(plan: &Plan) -> impl Iterator<Item = Shape> {
    plan.stages.iter().filter_map(Multiplication::of).map(|whole| whole.shape())
}

/// The tiles that a search should try for the plan's product of this shape, the likeliest first.
pub(crate) fn likely_tiles(plan: &Plan, shape: Shape, facts: &Facts) -> Vec<Tile> {
    let mut products = plan.stages.iter().filter_map(Multiplication::of);
    products
        .find(|whole| whole.shape() == shape)
        .map_or_else(Vec::new, |whole| ranked(whole, &facts.counted_in(plan.precision)))
}

fn ranked(whole: Multiplication<'_>, facts: &Facts) -> Vec<Tile> {
    let shape = whole.shape();
    let mut tiles: Vec<_> =
        TILES.iter().map(|&(sizes, share)| (Tile::from(sizes), share)).collect();
    tiles.retain(|(tile, _)| runs(tile, whole.pool, facts));
    tiles.retain(|(tile, _)| tile.depth < DEEP || shape.k >= MANY_STEPS * DEEP);
    // The busiest compute unit decides.
    tiles.sort_by_key(|&(tile, share)| {
        let turns = groups(shape, tile).div_ceil(facts.compute_units);
        let length = shape.k.next_multiple_of(tile.depth) + ENDS;
        let charged = turns.max(BUSY_ITEMS / tile.group());
        let work = charged as u128 * (tile.rows * tile.columns * length) as u128 / share as u128;
        (work.max((shape.k.div_ceil(tile.depth) * LATENCY) as u128), work)
    });
    tiles.into_iter().map(|(tile, _)| tile).collect()
}

/// About what an item needs: its sums, two sets of operands, and what it fetches and counts with.
fn registers(tile: &Tile) -> usize {
    tile.sums() + 2 * (tile.item_rows + tile.item_columns) + 30
}

fn runs(tile: &Tile, pool: usize, facts: &Facts) -> bool {
    let bytes = (shared(tile, pool) * size_of::<f32>()) as u64;
    tile.columns.is_multiple_of(pool)
        && tile.group() <= facts.group_limit
        && bytes <= facts.local_bytes
}

fn groups(Shape { batches, m, n, .. }: Shape, tile: Tile) -> usize {
    batches * m.div_ceil(tile.rows) * n.div_ceil(tile.columns)
}

/// The operands, the slices' sums and the pools use the same local memory in turn.
fn shared(tile: &Tile, pool: usize) -> usize {
    let handed = if tile.slices > 1 { tile.rows * tile.columns } else { 0 };
    let pooled = if pool > 1 { tile.rows * (tile.columns / 4 + 1) } else { 0 };
    (2 * tile.depth * (tile.rows + tile.columns + 8)).max(handed).max(pooled)
}

pub(super) fn template(
    chunk: Multiplication<'_>,
    tile: Tile,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Template {
    let Tile { rows, columns, depth, item_rows, item_columns, slices } = tile;
    let p = chunk.product;
    let length = |k_stride: usize, edge: usize| if k_stride == 1 { p.k } else { edge };
    let most = fitting.vector_width();
    let left = writer.left_alignment(p, length(p.left.column_stride, p.m), most);
    let right = writer.alignment(&p.right, length(p.right.row_stride, chunk.n), most);
    let width = |alignment| if alignment == 4 { 4 } else { 1 };
    // As near to square as a power of two allows: 8 across for a wave of 32.
    let square = 1 << fitting.facts.group_width.max(1).ilog2().div_ceil(2);
    Template {
        text: concat!(
            include_str!("../../kernels/band.cl"),
            "\n",
            include_str!("../../kernels/product_tiled.cl")
        ),
        schedule: format!("tiled product, {tile}"),
        constants: numbers([
            ("TILE_ROWS", rows),
            ("TILE_COLUMNS", columns),
            ("DEPTH", depth),
            ("ITEM_ROWS", item_rows),
            ("ITEM_COLUMNS", item_columns),
            ("SLICES", slices),
            ("PATCH", 1 << ((columns / item_columns) | square).trailing_zeros()),
            ("LEFT_WIDTH", width(left)),
            ("RIGHT_WIDTH", width(right)),
        ]),
        size: p.m,
        group: tile.group(),
        groups: chunk.work_groups(rows, columns),
        cells_per_group: rows * columns,
        shared: shared(&tile, chunk.pool),
    }
}
