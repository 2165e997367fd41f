//! A stage's expressions as the methods of its struct. Each works on `width` neighbouring cells.

use std::cell::RefCell;

use overtake_array::ir::{Binary, Scalar, Unary};
use overtake_array::{DType, Precision};
use overtake_plan::{Access, Axis, BufferId, Expr, Head, Plan, Stage, Term};

/// With its buffers, a kernel's arguments then stay inside the 4 KiB that CUDA and Metal allow.
const MOST_NUMBERS: usize = 768;

/// The cells that a thread takes at once, where they are aligned.
pub(super) const VECTOR: usize = 4;

/// Names buffers by their position and passes numbers as arguments, so that like stages get the same
/// source and no user's text reaches the compiler.
pub(super) struct Writer<'a> {
    pub plan: &'a Plan,
    pub stage: &'a Stage,
    pub reads: Vec<BufferId>,
    numbers: RefCell<Vec<u32>>,
    /// The row axes that have been written. A filter's taps share theirs, and so their arithmetic.
    axes: RefCell<Vec<(Vec<Axis>, String)>>,
}

impl<'a> Writer<'a> {
    /// The first two numbers are left for the launch's blocks.
    pub fn new(plan: &'a Plan, stage: &'a Stage) -> Self {
        Self {
            plan,
            stage,
            reads: stage.reads(),
            numbers: vec![0; 2].into(),
            axes: RefCell::default(),
        }
    }

    /// Those that the text written so far uses.
    pub fn numbers(&self) -> Vec<u32> {
        self.numbers.borrow().clone()
    }

    pub fn name(&self, buffer: BufferId) -> String {
        let position = self.reads.iter().position(|&read| read == buffer);
        position.map_or("target".to_owned(), |position| format!("in{position}"))
    }

    /// A size or an offset, as an argument if there is room for one. It wraps, as the kernel's sums do.
    pub fn index(&self, n: usize) -> String {
        let mut numbers = self.numbers.borrow_mut();
        if numbers.len() >= MOST_NUMBERS {
            return format!("Index({})", n as u32);
        }
        numbers.push(n as u32);
        format!("n[{}]", numbers.len() - 1)
    }

    /// The two numbers with which `quotient` divides by `divisor`.
    pub fn reciprocal(&self, divisor: usize) -> [String; 2] {
        reciprocal(divisor).map(|number| self.index(number))
    }

    /// [`Access::row_start`] of the variable `row`. Each outer axis adds what its quotient is worth, less
    /// what the axis within has counted for it.
    pub fn row_start(&self, access: &Access, row: &str) -> String {
        let axes = &access.row_axes;
        let offset = self.index(access.offset);
        let known = self.axes.borrow().iter().find(|(written, _)| written == axes).cloned();
        let terms = known.map(|(_, terms)| terms).unwrap_or_else(|| {
            let mut terms =
                format!("$ * {}", self.index(axes.first().map_or(0, |axis| axis.stride)));
            let mut inner = 1;
            for [within, axis] in axes.array_windows() {
                inner *= within.extent;
                let [multiplier, shift] = self.reciprocal(inner);
                let worth = self.index(axis.stride.wrapping_sub(within.extent * within.stride));
                terms += &format!(" + quotient($, {multiplier}, {shift}) * {worth}");
            }
            // Single axes may be alike by chance, and sizes would then share no kernel.
            self.axes.borrow_mut().extend((axes.len() > 1).then(|| (axes.clone(), terms.clone())));
            terms
        });
        format!("{offset} + {}", terms.replace('$', row))
    }

    /// The cells that a thread takes at once: a vector, if each is one in the target.
    pub fn width(&self) -> usize {
        let Stage { store, columns, .. } = self.stage;
        if columns.is_multiple_of(VECTOR) && is_vector(store) { VECTOR } else { 1 }
    }

    /// `finish`, which runs `expr` on a head and stores the result.
    pub fn finish(&self, expr: &Expr, width: usize) -> String {
        let store = &self.stage.store;
        let start = self.row_start(store, "row");
        let mut lines =
            vec![format!("var place = {start} + column * {}", self.index(store.column_stride))];
        lines.extend(self.statements(expr, width));
        lines.push(format!("self.target.store(place, v{})", expr.steps.len() - 1));
        let signature = "finish[dtype: DType, width: SIMDLength]\
                         (self, row: Index, column: Index, head: SIMD[dtype, width])";
        method(signature, &lines)
    }

    /// `element`, which gives cells of a head's body.
    pub fn element(&self, body: &Expr, width: usize) -> String {
        let mut lines = self.statements(body, width);
        lines.push(format!("return v{}.cast[dtype]()", body.steps.len() - 1));
        let signature = "element[dtype: DType, width: SIMDLength]\
                         (self, row: Index, column: Index) -> SIMD[dtype, width]";
        method(signature, &lines)
    }

    /// `cell`, which gives what each pass of a row-wise expression reduces, and at last its result.
    pub fn cell(&self, expr: &Expr, width: usize) -> String {
        let mut lines = self.statements(expr, width);
        lines.push(format!("return v{}", expr.steps.len() - 1));
        let signature = "cell[nth_pass: Int, width: SIMDLength, passes: Int](\n        \
                         self, row: Index, column: Index, head: Reals[width], \
                         across: StaticTuple[Real, passes]\n    ) -> Reals[width]";
        method(signature, &lines)
    }

    fn statements(&self, expr: &Expr, width: usize) -> Vec<String> {
        let mut lines = Vec::new();
        let mut passes = 0;
        // By step: whether the cells of a row all have one value.
        let mut is_uniform: Vec<bool> = Vec::new();
        for (nth, step) in expr.steps.iter().enumerate() {
            let dtype = type_name(step.dtype);
            let is_fixed = |access: usize| expr.accesses[access].column_stride == 0;
            let (value, uniform) = match step.term {
                Term::Head if self.is_previous(expr) => {
                    (format!("self.target.previous[{dtype}, width](place)"), false)
                }
                Term::Head => (format!("head.cast[{dtype}]()"), false),
                Term::Constant(scalar) => (self.constant(scalar), true),
                Term::Load { buffer, access } => {
                    let read = Read { buffer, dtype, access: &expr.accesses[access], width };
                    (self.load(&read, "", true), is_fixed(access))
                }
                Term::Position { access } => {
                    let positions = self.positions(&expr.accesses[access]);
                    (format!("({positions}).cast[int64]()"), is_fixed(access))
                }
                Term::Gather { buffer, access, id, rows, stride } => {
                    let row = format!(
                        "clamped(v{id}, {}) * {}",
                        self.index(rows - 1),
                        self.index(stride)
                    );
                    let read = Read { buffer, dtype, access: &expr.accesses[access], width };
                    let value = match is_uniform[id] {
                        true => self.load(
                            &read,
                            &format!("({row})[0] + "),
                            stride.is_multiple_of(VECTOR),
                        ),
                        false => self.gathered(&read, &format!("{row} + ")),
                    };
                    (value, is_uniform[id] && is_fixed(access))
                }
                Term::Unary(function, a) => (unary(function, a), is_uniform[a]),
                Term::Binary(function, a, b) => {
                    (binary(function, step.dtype, a, b), is_uniform[a] && is_uniform[b])
                }
                Term::Select(mask, a, b) => (format!("v{mask}.eq(0).select(v{b}, v{a})"), false),
                Term::Across(_, a) => {
                    lines.push(format!("comptime if nth_pass == {passes}:"));
                    lines.push(format!("    return v{a}"));
                    passes += 1;
                    (format!("Reals[width](across[{}])", passes - 1), true)
                }
                Term::Spread(a) => (format!("v{a}"), is_uniform[a]),
                Term::Key(score, id) => (format!("key_of(v{score}, v{id})"), false),
                Term::IdOf(key) => (format!("id_of(v{key})"), is_uniform[key]),
                Term::ScoreOf(key) => (format!("score_of(v{key})"), is_uniform[key]),
            };
            lines.push(format!("var v{nth} = {value}"));
            is_uniform.push(uniform);
        }
        lines
    }

    fn is_previous(&self, expr: &Expr) -> bool {
        matches!(self.stage.head, Some(Head::Previous)) && std::ptr::eq(expr, &self.stage.expr)
    }

    fn constant(&self, scalar: Scalar) -> String {
        let (dtype, bits) = match scalar {
            Scalar::Int(n) => ("int64", n as u64),
            Scalar::Float(x) if self.plan.precision == Precision::F64 => ("real", x.to_bits()),
            Scalar::Float(x) => {
                return format!(
                    "constant[real, width]({})",
                    self.index((x as f32).to_bits() as usize)
                );
            }
        };
        let [low, high] = [bits, bits >> 32].map(|half| self.index(half as usize));
        format!("constant[{dtype}, width]({low}, {high})")
    }

    /// `further` is added to each place. `keeps_alignment` says that it is a multiple of a vector.
    fn load(&self, read: &Read<'_>, further: &str, keeps_alignment: bool) -> String {
        let Read { buffer, dtype, access, width } = *read;
        let is_aligned = width == 1 || keeps_alignment && is_vector(access);
        let (function, column) = match access.column_stride {
            0 => ("repeated", ""),
            1 if is_aligned => ("vector", " + column"),
            _ => return self.gathered(read, further),
        };
        let start = self.row_start(access, "row");
        format!("self.{}.{function}[{dtype}, width]({further}{start}{column})", self.name(buffer))
    }

    fn gathered(&self, Read { buffer, dtype, access, .. }: &Read<'_>, further: &str) -> String {
        let positions = self.positions(access);
        format!("self.{}.gathered[{dtype}, width]({further}{positions})", self.name(*buffer))
    }

    fn positions(&self, access: &Access) -> String {
        let start = self.row_start(access, "row");
        format!("spaced[width](column, 1) * {} + ({start})", self.index(access.column_stride))
    }
}

struct Read<'a> {
    buffer: BufferId,
    dtype: &'a str,
    access: &'a Access,
    width: usize,
}

/// One of a stage's methods, in which `n` holds the kernel's numbers.
pub(super) fn method(signature: &str, lines: &[String]) -> String {
    let body: String = lines.iter().map(|line| format!("        {line}\n")).collect();
    let numbers = if body.contains("n[") { "        var n = self.n\n" } else { "" };
    format!("\n    @always_inline\n    def {signature}:\n{numbers}{body}")
}

/// Any power of two that divides this divides the start of every row.
pub(super) fn starts(access: &Access) -> usize {
    access.row_axes.iter().fold(access.offset, |all, axis| all | axis.stride)
}

fn is_vector(access: &Access) -> bool {
    access.column_stride == 1 && starts(access).is_multiple_of(VECTOR)
}

/// A multiplier and a shift that divide any number below 2^31, after Granlund and Montgomery.
fn reciprocal(divisor: usize) -> [usize; 2] {
    let shift = 31 + divisor.next_power_of_two().ilog2() as usize;
    [(1 << shift) / divisor + 1, shift]
}

pub(super) fn type_name(dtype: DType) -> &'static str {
    if dtype == DType::Int { "int64" } else { "real" }
}

fn unary(function: Unary, a: usize) -> String {
    let name = match function {
        Unary::Neg => return format!("-v{a}"),
        Unary::ToFloat => return format!("v{a}.cast[real]()"),
        Unary::ToHalf => return format!("v{a}.cast[DType.float16]().cast[real]()"),
        Unary::Abs => "abs",
        Unary::Exp => "exp",
        Unary::Log => "log",
        Unary::Sqrt => "root",
        Unary::Tanh => "tanh",
        Unary::Sigmoid => "sigmoid",
        Unary::Erf => "erf",
        Unary::Sin => "sin",
        Unary::Cos => "cos",
        Unary::Atan => "atan",
        Unary::Floor => "floor",
        Unary::ToInt => "to_int",
    };
    format!("{name}(v{a})")
}

fn binary(function: Binary, dtype: DType, a: usize, b: usize) -> String {
    let infix = |operator| format!("v{a} {operator} v{b}");
    let call = |name| format!("{name}(v{a}, v{b})");
    let compare = |name| format!("v{a}.{name}(v{b}).cast[{}]()", type_name(dtype));
    match function {
        Binary::Add => infix("+"),
        Binary::Sub => infix("-"),
        Binary::Mul => infix("*"),
        Binary::Div if dtype == DType::Int => call("floored_div"),
        Binary::Div => infix("/"),
        Binary::Mod => call("floored_mod"),
        Binary::Max => call("larger"),
        Binary::Min => call("smaller"),
        Binary::Less => compare("lt"),
        Binary::LessEqual => compare("le"),
        Binary::Equal => compare("eq"),
    }
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn a_reciprocal_fits_a_word_and_divides_exactly() {
        let most = (1usize << 31) - 1;
        for divisor in (1..300).chain([65_535, 65_537, 1_000_003, (1 << 30) + 1, most]) {
            let [multiplier, shift] = reciprocal(divisor);
            assert!(u32::try_from(multiplier).is_ok(), "{divisor}");
            let last = most / divisor * divisor;
            for n in [0, 1, divisor - 1, divisor, last - 1, last, most] {
                assert_eq!((n * multiplier) >> shift, n / divisor, "{n} / {divisor}");
            }
        }
    }
}
