//! Fits a template to each stage.

use overtake_array::ir::{Combine, Reduction};
use overtake_array::{DType, EngineError, Precision, text};
use overtake_plan::{Attention, Expr, Head, Plan, Reduce, Stage, Term};

use super::expression::{VECTOR, Writer, method, type_name};
use super::kernel::{Kernel, Launch, NAME, Parts, THREADS, for_each_block};
use super::library::Template;
use super::product;
use crate::{Accelerator, Api};

/// Kernels count places in 31 bits.
const MOST_ELEMENTS: usize = (1 << 31) - (1 << 20);

/// Metal binds 31 arguments, and the numbers are one.
const METALS_BUFFERS: usize = 30;

/// For each multiprocessor: a quarter of a second, at a slow 16 steps a cycle. Display watchdogs allow a few seconds.
const STEPS_PER_LAUNCH: u64 = 4_000_000_000;

/// Threads that read neighbouring rows of a reduction together: the least that memory hands over at once.
const NEIGHBOURS: usize = 8;

/// A template, fitted to one stage.
pub(super) struct Fitted {
    pub templates: &'static [Template],
    pub function: &'static str,
    /// What follows the function's name in a call for one block.
    pub call: String,
    /// The trait of the stage's struct, and its methods. A grouping has no struct.
    pub conformance: Option<(&'static str, String)>,
    pub blocks: usize,
    pub words: String,
}

pub(crate) fn launches(
    plan: &Plan,
    accelerator: &Accelerator,
    tile: Option<usize>,
) -> Result<Vec<Launch>, EngineError> {
    let mut launches = Vec::new();
    for (index, stage) in plan.stages.iter().enumerate() {
        let writer = Writer::new(plan, stage);
        require_fit(&writer, accelerator)?;
        let fitted = fit(&writer, accelerator, tile);
        let kernel = kernel(&writer, &fitted);
        let buffers: Vec<_> = writer.reads.iter().copied().chain([stage.target]).collect();
        let limit = STEPS_PER_LAUNCH * accelerator.multiprocessors as u64;
        let step = fitted.blocks.div_ceil(stage.work().div_ceil(limit).max(1) as usize);
        for first in (0..fitted.blocks).step_by(step) {
            let mut numbers = writer.numbers();
            numbers[0] = first as u32;
            numbers[1] = step.min(fitted.blocks - first) as u32;
            let words = fitted.words.clone();
            launches.push(Launch {
                kernel: kernel.clone(),
                stage: index,
                buffers: buffers.clone(),
                numbers,
                words,
            });
        }
    }
    Ok(launches)
}

fn require_fit(writer: &Writer<'_>, accelerator: &Accelerator) -> Result<(), EngineError> {
    let Writer { plan, stage, reads, .. } = writer;
    let (body, length) = stage.body().unzip();
    let length = length.unwrap_or(0).max(stage.columns);
    let positions = body.into_iter().chain([&stage.expr]).flat_map(|expr| {
        expr.steps.iter().filter_map(move |step| {
            let Term::Position { access } = step.term else { return None };
            let access = &expr.accesses[access];
            Some(access.row_start(stage.rows - 1) + (length - 1) * access.column_stride)
        })
    });
    let arrays = reads.iter().chain([&stage.target]).map(|&id| plan.buffers[id].elements);
    let largest = arrays.chain(positions).chain([length, stage.rows]).max().unwrap_or(0);
    let reason = if largest > MOST_ELEMENTS {
        let [largest, most] = [largest, MOST_ELEMENTS].map(|count| text::count(count as u64));
        format!("an array has {largest} elements, and mojo takes at most {most}")
    } else if accelerator.api == Api::Metal && reads.len() >= METALS_BUFFERS {
        format!("a stage has {} arrays, and Metal takes at most {METALS_BUFFERS}", reads.len() + 1)
    } else {
        return Ok(());
    };
    Err(EngineError::TooLarge(reason))
}

fn kernel(writer: &Writer<'_>, fitted: &Fitted) -> Kernel {
    let Writer { plan, stage, reads, .. } = writer;
    let buffers = || reads.iter().copied().chain([stage.target]);
    let parameters: Vec<String> = buffers().map(|buffer| writer.name(buffer)).collect();
    let numbers = writer.numbers().len();
    let mut body = for_each_block(&format!("{}{}", fitted.function, fitted.call));
    let mut definition = String::new();
    if let Some((name, methods)) = &fitted.conformance {
        let fields = buffers().zip(&parameters).map(|(buffer, name)| {
            let role = if buffer == stage.target { "Output" } else { "Input" };
            format!("    var {name}: {role}[{}]\n", format_name(plan.buffers[buffer].dtype))
        });
        definition = format!(
            "@fieldwise_init\nstruct Stage_{NAME}({name}, TrivialRegisterPassable):\n{}    \
             var n: Numbers[{numbers}]\n{methods}\n\n",
            fields.collect::<String>()
        );
        let wrapped: String = parameters.iter().map(|name| format!("{{{name}}}, ")).collect();
        body = format!("    var stage = Stage_{NAME}({wrapped}n)\n{body}");
    }
    let real = if plan.precision == Precision::F64 { Precision::F64 } else { Precision::F32 };
    Kernel::new(
        fitted.function,
        real,
        fitted.templates,
        Parts { definition, parameters, numbers, body },
    )
}

fn format_name(dtype: DType) -> String {
    let stored = match dtype {
        DType::Int => "int64",
        DType::Float => "float32",
        DType::Double => "float64",
        DType::Half => "float16",
        DType::I32 => "int32",
        DType::Int8 | DType::I8 => "int8",
        DType::U8 | DType::Bool => "uint8",
        packed => return format!("DType.uint8, \"{packed}\""),
    };
    format!("DType.{stored}")
}

/// A call's arguments by name, each as one of the kernel's numbers.
pub(super) fn arguments(writer: &Writer<'_>, named: &[(&str, usize)]) -> String {
    named.iter().map(|&(name, value)| format!(", {name}={}", writer.index(value))).collect()
}

pub(super) fn boolean(fact: bool) -> &'static str {
    if fact { "True" } else { "False" }
}

fn fit(writer: &Writer<'_>, accelerator: &Accelerator, tile: Option<usize>) -> Fitted {
    let stage = writer.stage;
    match &stage.head {
        None if stage.expr.is_row_wise() => row_wise(writer, accelerator),
        None | Some(Head::Previous) => elementwise(writer),
        Some(Head::Product(_) | Head::Pooled(_) | Head::Grouped(_)) => {
            product::fit(writer, accelerator, tile)
        }
        Some(Head::Reduce(head)) => reduce(writer, head, accelerator),
        Some(Head::Attention(head)) => attention(writer, head),
        Some(Head::Rank(rank)) => {
            let lanes = rank.length.next_power_of_two().min(THREADS);
            let sizes = arguments(writer, &[("length", rank.length), ("best", stage.columns)]);
            let dtype = type_name(rank.body.dtype());
            let methods = writer.element(&rank.body, 1) + &writer.finish(&stage.expr, 1);
            Fitted {
                templates: &[Template::Teams, Template::Rank],
                function: "rank",
                call: format!("[{dtype}](stage, block, {}{sizes})", teams(writer, lanes, 1)),
                conformance: Some(("StageWithBody", methods)),
                blocks: stage.rows,
                words: format!("ranking, {lanes} threads to a row"),
            }
        }
        Some(Head::Scatter(scatter)) => {
            let table_rows = scatter.table_rows;
            let sizes =
                [("count", stage.rows), ("table_rows", table_rows), ("columns", stage.columns)];
            let adds = boolean(scatter.combine == Combine::Add);
            let ids = writer.name(scatter.ids);
            let methods = writer.element(&scatter.body, 1) + &writer.finish(&stage.expr, 1);
            Fitted {
                templates: &[Template::Teams, Template::Indexed],
                function: "scatter",
                call: format!(
                    "[{adds}](stage, block, stage.{ids}, stage.target{})",
                    arguments(writer, &sizes)
                ),
                conformance: Some(("StageWithBody", methods)),
                blocks: stage.rows.min(table_rows) * stage.columns.div_ceil(THREADS),
                words: "scatter, a thread to a cell".to_owned(),
            }
        }
        Some(Head::Grouping(grouping)) => {
            let sizes = [("count", grouping.count), ("matrices", grouping.matrices)];
            Fitted {
                templates: &[Template::Teams, Template::Indexed],
                function: "grouping",
                call: format!("(block, {{in0}}, {{target}}{})", arguments(writer, &sizes)),
                conformance: None,
                blocks: grouping.matrices,
                words: "grouping, a block to a matrix".to_owned(),
            }
        }
    }
}

fn elementwise(writer: &Writer<'_>) -> Fitted {
    let Stage { rows, columns, expr, .. } = writer.stage;
    let width = writer.width();
    let sizes = arguments(writer, &[("cells", rows * columns), ("columns", *columns)]);
    let [multiplier, shift] = writer.reciprocal(*columns);
    Fitted {
        templates: &[Template::Map],
        function: "elementwise",
        call: format!("[{width}](stage, block{sizes}, multiplier={multiplier}, shift={shift})"),
        conformance: Some(("Stage", writer.finish(expr, width))),
        blocks: (rows * columns).div_ceil(width * THREADS),
        words: format!("elementwise, {} a thread", text::counted(width as u64, "cell")),
    }
}

pub(super) fn teams(writer: &Writer<'_>, lanes: usize, apart: usize) -> String {
    let [lanes, apart] = [lanes, apart].map(|count| writer.index(count.ilog2() as usize));
    format!("teams=Teams({lanes}, {apart})")
}

/// The threads that share a row of so many `vectors`. Where the rows alone fill the device, each takes
/// more, and has fewer to join with.
pub(super) fn lanes(rows: usize, vectors: usize, accelerator: &Accelerator) -> usize {
    let filling = (4 * THREADS * accelerator.multiprocessors).div_ceil(rows);
    let lanes = filling.max(NEIGHBOURS).max(vectors / 16).min(vectors);
    lanes.next_power_of_two().min(THREADS)
}

fn reduce(writer: &Writer<'_>, head: &Reduce, accelerator: &Accelerator) -> Fitted {
    let Stage { rows, expr, .. } = writer.stage;
    // Where a row's elements lie apart, neighbouring rows are close, so neighbouring threads take those.
    let is_across_rows =
        *rows >= NEIGHBOURS && head.body.accesses.iter().any(|a| a.column_stride > 1);
    let width = if head.length.is_multiple_of(VECTOR) && !is_across_rows { VECTOR } else { 1 };
    let lanes = lanes(*rows, head.length / width, accelerator);
    let lanes = if is_across_rows { lanes.min(THREADS / NEIGHBOURS) } else { lanes };
    let teams = teams(writer, lanes, if is_across_rows { THREADS / lanes } else { 1 });
    let function = match head.function {
        Reduction::Sum => "SUM",
        Reduction::Max => "MAX",
        Reduction::ArgMax => "ARGMAX",
    };
    let sizes = arguments(writer, &[("rows", *rows), ("length", head.length)]);
    let dtype = type_name(head.body.dtype());
    Fitted {
        templates: &[Template::Teams, Template::Reduce],
        function: "reduce",
        call: format!("[{function}, {dtype}, {width}](stage, block, {teams}{sizes})"),
        conformance: Some((
            "StageWithBody",
            writer.element(&head.body, width) + &writer.finish(expr, 1),
        )),
        blocks: rows.div_ceil(THREADS / lanes),
        words: format!("reduction, {lanes} threads to a row"),
    }
}

/// The first parameters of a row-wise template: how many reductions it has, and which are maxima.
fn passes(expr: &Expr) -> String {
    let each = expr.steps.iter().filter_map(|step| match step.term {
        Term::Across(function, _) => Some(if function == Reduction::Max { '1' } else { '0' }),
        _ => None,
    });
    let maxima: String = each.rev().collect();
    format!("{}, 0b{maxima}", maxima.len())
}

fn row_wise(writer: &Writer<'_>, accelerator: &Accelerator) -> Fitted {
    let Stage { rows, columns, expr, .. } = writer.stage;
    let width = writer.width();
    let lanes = lanes(*rows, columns / width, accelerator);
    let teams = teams(writer, lanes, 1);
    let sizes = arguments(writer, &[("rows", *rows), ("length", *columns)]);
    let methods = writer.cell(expr, width) + &writer.finish(&Expr::identity(DType::Float), width);
    Fitted {
        templates: &[Template::Teams, Template::Rows],
        function: "row_wise",
        call: format!("[{}, {width}](stage, block, {teams}{sizes})", passes(expr)),
        conformance: Some(("StageWithPasses", methods)),
        blocks: rows.div_ceil(THREADS / lanes),
        words: format!("row-wise, {lanes} threads to a row"),
    }
}

fn attention(writer: &Writer<'_>, head: &Attention) -> Fitted {
    let Stage { rows, columns, expr, .. } = writer.stage;
    let Attention { scores, keys, body, values } = head;
    let lanes = keys.next_power_of_two();
    assert!(lanes <= THREADS, "the target asks for no longer attention");
    let is_vector = product::Sides::of(scores, *keys).are_vectors_along_k();
    let teams = teams(writer, lanes, 1);
    let column_bits = columns.next_power_of_two().min(lanes).ilog2() as usize;
    let sizes = [
        ("rows", *rows),
        ("m", scores.m),
        ("depth", scores.k),
        ("keys", *keys),
        ("columns", *columns),
        ("column_bits", column_bits),
    ];
    let value = format!(
        "return self.{}.vector[real, 1]({} + key * {} + column * {})",
        writer.name(values.buffer),
        writer.row_start(&values.batch, "batch"),
        writer.index(values.row_stride),
        writer.index(values.column_stride),
    );
    let methods = [
        product::operands(writer, scores),
        writer.cell(body, 1),
        method("value(self, batch: Index, key: Index, column: Index) -> Real", &[value]),
        writer.finish(expr, 1),
    ];
    let width = if is_vector { VECTOR } else { 1 };
    Fitted {
        templates: &[Template::Teams, Template::Rows, Template::Product, Template::Attention],
        function: "attention",
        call: format!(
            "[{}, {width}](stage, block, {teams}{})",
            passes(body),
            arguments(writer, &sizes)
        ),
        conformance: Some(("AttentionStage", methods.concat())),
        blocks: rows.div_ceil(THREADS / lanes),
        words: format!("attention, {lanes} threads to a query"),
    }
}
