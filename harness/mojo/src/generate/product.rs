//! Fits a product: which tile is likely to be fastest, and how each side is read.

use overtake_array::Precision;
use overtake_plan::{Grouped, Head, Im2col, Matrix, Pooled, Product};

use super::expression::{VECTOR, Writer, method, starts};
use super::kernel::THREADS;
use super::library::Template;
use super::stage::{Fitted, arguments, boolean, lanes, teams};
use crate::Accelerator;

#[derive(Clone, Copy)]
struct Tile {
    rows: usize,
    columns: usize,
    depth: usize,
    /// A thread keeps this many squares of 4 × 4 results each way.
    squares: usize,
    /// Its rate in large products, as a percentage of a card's peak.
    share: usize,
}

const fn tile([rows, columns, depth]: [usize; 3], squares: usize, share: usize) -> Tile {
    Tile { rows, columns, depth, squares, share }
}

/// Each fits Metal's 32 KiB of shared memory.
const TILES: [Tile; 9] = [
    tile([128, 128, 16], 2, 66),
    tile([64, 128, 16], 2, 60),
    tile([64, 64, 32], 2, 54),
    tile([64, 64, 16], 1, 42),
    tile([32, 32, 64], 1, 36),
    tile([128, 16, 16], 1, 25),
    tile([16, 16, 128], 1, 22),
    tile([4, 64, 64], 1, 8),
    tile([4, 16, 256], 1, 7),
];

pub const TILE_COUNT: usize = TILES.len();

/// A step's wait for memory, in the multiplications that a multiprocessor could do meanwhile at 1% of its peak.
const LATENCY: usize = 1000;

/// With more rows, a tile gains by unpacking each weight only once.
const MOST_DOTS_ROWS: usize = 3;

/// How an operand is fetched.
#[derive(Clone, Copy)]
struct Side {
    is_along_k: bool,
    width: usize,
}

pub(super) struct Sides {
    left: Side,
    right: Side,
}

impl Sides {
    pub fn are_vectors_along_k(&self) -> bool {
        [self.left, self.right].iter().all(|side| side.is_along_k && side.width == VECTOR)
    }

    pub fn of(product: &Product, n: usize) -> Self {
        let Product { m, k, left, right, im2col, .. } = product;
        let side = |is_along_k, alignment: usize| Side {
            is_along_k,
            width: if alignment.is_multiple_of(VECTOR) { VECTOR } else { 1 },
        };
        let plain =
            |matrix: &Matrix, k_stride: usize, line_stride: usize, lines: usize| match k_stride {
                1 => side(true, starts(&matrix.batch) | line_stride | k),
                _ => side(false, starts(&matrix.batch) | k_stride | lines),
            };
        Self {
            left: match im2col {
                Some(Im2col { rows, runs, run }) => {
                    side(true, starts(&left.batch) | starts(rows) | starts(runs) | run)
                }
                None => plain(left, left.column_stride, left.row_stride, *m),
            },
            right: plain(right, right.row_stride, right.column_stride, n),
        }
    }
}

/// A stage's product, of `n` columns.
struct Shape<'a> {
    product: &'a Product,
    n: usize,
    pool: Option<usize>,
    is_grouped: bool,
}

impl Shape<'_> {
    /// The tiles down all its batches, however its rows choose.
    fn bands(&self, tile: Tile) -> usize {
        let Product { batches, m, .. } = *self.product;
        if self.is_grouped { m / tile.rows + batches } else { batches * m.div_ceil(tile.rows) }
    }

    fn blocks(&self, tile: Tile) -> usize {
        self.bands(tile) * self.n.div_ceil(tile.columns)
    }

    /// The busiest multiprocessor decides. It runs two blocks at once, and filling and finishing one take
    /// about two steps' wait.
    fn time(&self, tile: Tile, accelerator: &Accelerator) -> usize {
        let turns = self.blocks(tile).div_ceil(accelerator.multiprocessors);
        let steps = self.product.k.div_ceil(tile.depth);
        let work = steps * tile.rows * tile.columns * tile.depth / tile.share;
        let waiting = (steps + 2 * tile.squares * tile.squares) * LATENCY;
        (turns * work).max(turns.div_ceil(2) * waiting) + (work.min(waiting)) / 2
    }
}

pub(super) fn fit(writer: &Writer<'_>, accelerator: &Accelerator, chosen: Option<usize>) -> Fitted {
    let stage = writer.stage;
    let plain = |product| Shape { product, n: stage.columns, pool: None, is_grouped: false };
    let mut methods = String::new();
    let shape = match &stage.head {
        Some(Head::Product(product)) => plain(product),
        Some(Head::Pooled(Pooled { product, length, pool })) => {
            Shape { n: *length, pool: Some(*pool), ..plain(product) }
        }
        Some(Head::Grouped(Grouped { product, groups })) => {
            let entry = format!("return self.{}.vector[DType.uint32, 1](at)", writer.name(*groups));
            methods = method("group(self, at: Index) -> Index", &[entry]);
            Shape { is_grouped: true, ..plain(product) }
        }
        _ => unreachable!("the stage is a product"),
    };
    let product = shape.product;
    let is_plain = chosen.is_none() && shape.pool.is_none() && !shape.is_grouped;
    if is_plain && product.m <= MOST_DOTS_ROWS && Sides::of(product, shape.n).are_vectors_along_k()
    {
        return inner_products(writer, &shape, accelerator);
    }
    let is_double = writer.plan.precision == Precision::F64;
    // Doubles take twice the registers, and twice the shared memory.
    let runs = |tile: &Tile| {
        (tile.columns / tile.squares).is_multiple_of(shape.pool.unwrap_or(1))
            && !(is_double && tile.squares > 1)
    };
    let tiles = TILES.map(|tile| Tile { depth: tile.depth >> usize::from(is_double), ..tile });
    let likeliest = || tiles.into_iter().filter(runs).min_by_key(|&t| shape.time(t, accelerator));
    let tile = chosen.and_then(|nth| tiles.get(nth).copied()).filter(runs).or_else(likeliest);
    let tile = tile.expect("some tiles hold the largest pool");
    let Tile { rows, columns, depth, squares, .. } = tile;

    let Sides { mut left, right } = Sides::of(product, shape.n);
    if shape.is_grouped && !starts(&product.left.batch).is_multiple_of(VECTOR) {
        left.width = 1;
    }
    let width = if shape.pool.is_some() { 1 } else { writer.width() };
    let mut parameters =
        vec![format!("rows={rows}, columns={columns}, depth={depth}, squares={squares}")];
    for (name, Side { is_along_k, width }) in [("left", left), ("right", right)] {
        parameters.push(format!("{name}_width={width}, {name}_is_along_k={}", boolean(is_along_k)));
    }
    parameters.push(format!("width={width}"));
    parameters.extend(shape.is_grouped.then(|| "is_grouped=True".to_owned()));
    parameters.extend(shape.pool.map(|_| "is_pooled=True".to_owned()));
    let Product { batches, m, k, .. } = *product;
    let mut sizes = vec![
        ("batches", batches),
        ("m", m),
        ("k", k),
        ("n", shape.n),
        ("bands", shape.bands(tile)),
    ];
    sizes.extend(shape.pool.map(|pool| ("pool", pool)));
    let parameters: String =
        parameters.iter().map(|line| format!("            {line},\n")).collect();
    let call = format!("[\n{parameters}        ](stage, block{})", arguments(writer, &sizes));
    methods += &(operands(writer, product) + &writer.finish(&stage.expr, width));
    let pools = shape.pool.map(|pool| format!(", pools of {pool}")).unwrap_or_default();
    let groups = if shape.is_grouped { ", by groups of rows" } else { "" };
    Fitted {
        templates: &[Template::Product],
        function: "product",
        call,
        conformance: Some(("ProductStage", methods)),
        blocks: shape.blocks(tile),
        words: format!("tiled product, {rows}×{columns}×{depth}{pools}{groups}"),
    }
}

fn inner_products(writer: &Writer<'_>, shape: &Shape<'_>, accelerator: &Accelerator) -> Fitted {
    let Product { batches, m, k, .. } = *shape.product;
    let results = batches * m * shape.n;
    let lanes = lanes(results, k / VECTOR, accelerator);
    let stage = format!("InnerProducts(stage{})", arguments(writer, &[("m", m), ("n", shape.n)]));
    let sizes = arguments(writer, &[("rows", results), ("length", k)]);
    let methods = operands(writer, shape.product) + &writer.finish(&writer.stage.expr, 1);
    Fitted {
        templates: &[Template::Teams, Template::Reduce, Template::Product, Template::Dots],
        function: "reduce",
        call: format!("[SUM, real, {VECTOR}]({stage}, block, {}{sizes})", teams(writer, lanes, 1)),
        conformance: Some(("ProductStage", methods)),
        blocks: results.div_ceil(THREADS / lanes),
        words: format!("inner products, {lanes} threads to a result"),
    }
}

/// The methods that find and read a product's two sides.
pub(super) fn operands(writer: &Writer<'_>, product: &Product) -> String {
    let Product { left, right, im2col, .. } = product;
    let times = |name: &str, stride: usize| match stride {
        1 => name.to_owned(),
        _ => format!("{name} * {}", writer.index(stride)),
    };
    let (row, along) = match im2col {
        None => (times("row", left.row_stride), times("k", left.column_stride)),
        Some(Im2col { rows, runs, run }) => {
            let [multiplier, shift] = writer.reciprocal(*run);
            let nth = format!("quotient(k, {multiplier}, {shift})");
            let within = format!("k - {nth} * {}", writer.index(*run));
            (writer.row_start(rows, "row"), format!("{} + {within}", writer.row_start(runs, &nth)))
        }
    };
    let sides = [
        ("left", "row", left, row, along),
        (
            "right",
            "column",
            right,
            times("column", right.column_stride),
            times("k", right.row_stride),
        ),
    ];
    let each = sides.map(|(name, line, matrix, start, along)| {
        let start = format!("return {} + {start}", writer.row_start(&matrix.batch, "batch"));
        let read = format!(
            "return self.{}.vector[real, width](start + {along})",
            writer.name(matrix.buffer)
        );
        method(&format!("{name}_start(self, batch: Index, {line}: Index) -> Index"), &[start])
            + &method(
                &format!("{name}[width: SIMDLength](self, start: Index, k: Index) -> Reals[width]"),
                &[read],
            )
    });
    each.concat()
}
