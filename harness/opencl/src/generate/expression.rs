//! A stage's elementwise expressions as OpenCL C functions.

use std::cell::RefCell;

use overtake_array::DType::{self, Float};
use overtake_array::Precision;
use overtake_array::ir::{Binary, Scalar};
use overtake_plan::{Access, Axis, BufferId, Expr, Im2col, Matrix, Plan, Product, Stage, Term};

use super::functions::{binary, load, stored_name, type_name, unary};
use super::placement::Placement;
use super::statement::{self, NTH, Statement};

/// With its buffers, a kernel's arguments then stay inside the 1,024 bytes that OpenCL promises.
const MOST_NUMBERS: usize = 48;

/// A kernel's argument that is no buffer.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Float(f32),
    Double(f64),
    Long(i64),
    Index(u32),
    WideIndex(u64),
}

impl Number {
    /// Its declaration, as a kernel's number at this place.
    pub(super) fn parameter(self, at: usize) -> String {
        match self {
            Self::Float(_) | Self::Double(_) => format!("const real n{at}"),
            Self::Long(_) => format!("const long n{at}"),
            Self::Index(_) | Self::WideIndex(_) => format!("const index_t n{at}"),
        }
    }
}

/// Names buffers by their position and passes most numbers as arguments, so that like stages get
/// the same source and no user's text reaches the compiler. Divisors stay in the source, where the
/// compiler makes them cheap.
pub(super) struct Writer<'a> {
    pub plan: &'a Plan,
    stage: &'a Stage,
    reads: Vec<BufferId>,
    wide: bool,
    /// By buffer, within a chain. Its numbers are all in the source, since no batch changes them.
    placements: Option<&'a [Placement]>,
    numbers: RefCell<Vec<Number>>,
    /// The strides that have been written. A filter's taps share theirs, and so their arithmetic.
    strides: RefCell<Vec<(Vec<Axis>, Vec<String>)>>,
}

impl<'a> Writer<'a> {
    pub fn new(
        plan: &'a Plan,
        stage: &'a Stage,
        wide: bool,
        placements: Option<&'a [Placement]>,
    ) -> Self {
        Self {
            plan,
            stage,
            reads: stage.reads(),
            wide,
            placements,
            numbers: RefCell::default(),
            strides: RefCell::default(),
        }
    }

    pub fn is_chained(&self) -> bool {
        self.placements.is_some()
    }

    pub fn space(&self, buffer: BufferId) -> &'static str {
        self.placements.map_or("__global", |placements| placements[buffer].space())
    }

    /// The most floats, up to `most`, in a vector that is aligned wherever a line of `matrix`
    /// starts. Its lines run along whichever axis is contiguous, and are `length` long.
    pub fn alignment(&self, matrix: &Matrix, length: usize, most: usize) -> usize {
        let apart = matrix.row_stride.max(matrix.column_stride);
        1 << (self.starts(matrix.buffer, &matrix.batch) | apart | length | most).trailing_zeros()
    }

    /// The same for a product's left side, whose lines are runs if it reads windows.
    pub fn left_alignment(&self, product: &Product, length: usize, most: usize) -> usize {
        let Some(Im2col { rows, runs, run }) = &product.im2col else {
            return self.alignment(&product.left, length, most);
        };
        let Matrix { buffer, batch, .. } = &product.left;
        let starts = [batch, rows, runs].map(|access| self.starts(*buffer, access));
        1 << starts.iter().fold(run | most, |all, starts| all | starts).trailing_zeros()
    }

    /// Whether each four cells of the stage's rows are one aligned vector of its target.
    pub fn stores_fours(&self) -> bool {
        let Stage { store, columns, target, expr, .. } = self.stage;
        let aligned = (self.starts(*target, store) | columns).is_multiple_of(4);
        aligned && store.column_stride == 1 && expr.dtype() == Float
    }

    /// Any power of two that divides this divides the start of every row.
    fn starts(&self, buffer: BufferId, access: &Access) -> usize {
        let pitch = self.placements.map_or(0, |placements| placements[buffer].pitch());
        access.row_axes.iter().fold(access.offset | pitch, |all, axis| all | axis.stride)
    }

    pub fn buffers(&self) -> Vec<BufferId> {
        self.reads.iter().copied().chain([self.stage.target]).collect()
    }

    /// Those that the text written so far uses, as do `parameters` and `arguments`.
    pub fn numbers(&self) -> Vec<Number> {
        self.numbers.borrow().clone()
    }

    pub fn name(&self, buffer: BufferId) -> String {
        let position = self.reads.iter().position(|&read| read == buffer);
        position.map_or("out".to_owned(), |position| format!("in{position}"))
    }

    /// A buffer's element, whatever its format.
    pub fn load(&self, buffer: BufferId, at: &str) -> String {
        load(self.plan.buffers[buffer].dtype, &self.name(buffer), at)
    }

    pub fn parameters(&self) -> String {
        let buffers = self.buffers().into_iter().map(|buffer| {
            let access = if buffer == self.stage.target { "" } else { "const " };
            let dtype = stored_name(self.plan.buffers[buffer].dtype);
            format!("{} {access}{dtype} *qualifier {}", self.space(buffer), self.name(buffer))
        });
        let numbers =
            self.numbers().into_iter().enumerate().map(|(at, number)| number.parameter(at));
        buffers.chain(numbers).collect::<Vec<_>>().join(", \\\n    ")
    }

    pub fn arguments(&self) -> String {
        let numbers = (0..self.numbers.borrow().len()).map(|at| format!("n{at}"));
        let buffers = self.buffers().into_iter().map(|buffer| self.name(buffer));
        buffers.chain(numbers).collect::<Vec<_>>().join(", ")
    }

    /// `result` runs `expr` on a cell's head, `result_four` on those of four cells, and `place` says where
    /// in the target a cell goes.
    pub fn finish(&self, expr: &Expr, head: DType) -> String {
        let statements = self.statements(expr);
        let four = self.stores_fours().then(|| {
            format!(
                "real4 result_four(BUFFERS(), index_t row, index_t first, real4 heads) {{\n    \
                 const real head[4] = {{heads.x, heads.y, heads.z, heads.w}};\n{}}}\n\n",
                statement::for_four(&statements)
            )
        });
        format!(
            "typedef {} head_t;\ntypedef {} result_t;\n\n\
             result_t result(BUFFERS(), index_t row, index_t column, head_t head) {{\n{}}}\n\n{}\
             index_t place(BUFFERS(), index_t row, index_t column) {{\n    return {};\n}}\n\n{}",
            type_name(head),
            type_name(expr.dtype()),
            statement::for_one(&statements),
            four.unwrap_or_default(),
            self.position(&self.stage.store),
            include_str!("../kernels/finish.cl"),
        )
    }

    /// `element` gives one cell of a head's body.
    pub fn element(&self, body: &Expr) -> String {
        format!(
            "{} element(BUFFERS(), index_t row, index_t column) {{\n{}}}\n\n",
            type_name(body.dtype()),
            statement::for_one(&self.statements(body)),
        )
    }

    /// `logit` gives what a softmax takes from one score.
    pub fn logit(&self, logits: &Expr) -> String {
        format!(
            "real logit(BUFFERS(), index_t row, index_t column, real head) {{\n{}}}\n\n",
            statement::for_one(&self.statements(logits)),
        )
    }

    /// `cell` gives what a row-wise expression's `pass`th reduction takes from one cell, given the
    /// earlier reductions' results; after the last of them, it gives the cell's result. `in_fours`, it is
    /// `cell_four`, and has no head.
    pub fn cell(&self, expr: &Expr, in_fours: bool) -> String {
        let statements = self.statements(expr);
        let (opening, body) = match in_fours {
            true => (
                "real4 cell_four(BUFFERS(), index_t row, index_t first",
                statement::for_four(&statements),
            ),
            false => (
                "real cell(BUFFERS(), index_t row, index_t column, real head",
                statement::for_one(&statements),
            ),
        };
        format!("{opening}, uint pass,\n          const real *across) {{\n{body}}}\n\n")
    }

    /// A size or an offset, as an argument if there is room for one.
    pub fn index(&self, n: usize) -> String {
        let number = if self.wide { Number::WideIndex(n as u64) } else { Number::Index(n as u32) };
        self.passed(number).unwrap_or_else(|| format!("(index_t){n}"))
    }

    fn passed(&self, number: Number) -> Option<String> {
        let mut numbers = self.numbers.borrow_mut();
        (numbers.len() < MOST_NUMBERS && !self.is_chained()).then(|| {
            numbers.push(number);
            format!("n{}", numbers.len() - 1)
        })
    }

    fn constant(&self, expr: &Expr, step: usize, scalar: Scalar) -> String {
        let divides = expr.steps.iter().any(|user| {
            matches!(user.term, Term::Binary(Binary::Div | Binary::Mod, _, by) if by == step)
        });
        match scalar {
            Scalar::Float(x) => {
                let (number, text) = match self.plan.precision {
                    Precision::F64 => (Number::Double(x), format!("({x:?})")),
                    _ => (Number::Float(x as f32), format!("({:?}f)", x as f32)),
                };
                (!divides && x != 0.0).then(|| self.passed(number)).flatten().unwrap_or(text)
            }
            Scalar::Int(i64::MIN) => "LONG_MIN".to_owned(),
            Scalar::Int(n) => (!divides)
                .then(|| self.passed(Number::Long(n)))
                .flatten()
                .unwrap_or_else(|| format!("({n}L)")),
        }
    }

    fn statements(&self, expr: &Expr) -> Vec<Statement> {
        let v = |step: usize| format!("v{step}{NTH}");
        let mut passes = 0;
        let statements = expr.steps.iter().enumerate().map(|(index, step)| {
            let at = |access: usize| self.position(&expr.accesses[access]);
            let mut ends_pass = None;
            let mut load_of_four = None;
            let value = match step.term {
                Term::Head => format!("head{NTH}"),
                Term::Constant(scalar) => self.constant(expr, index, scalar),
                Term::Load { buffer, access } => {
                    let at = at(access);
                    load_of_four = self.load_of_four(buffer, &expr.accesses[access], &at);
                    self.load(buffer, &at)
                }
                Term::Position { access } => at(access),
                Term::Gather { buffer, access, id, rows, stride } => {
                    let last = self.index(rows - 1);
                    let stride = self.index(stride);
                    let row = format!("(index_t)clamp({}, 0L, (long){last}) * {stride}", v(id));
                    self.load(buffer, &format!("{row} + {}", at(access)))
                }
                Term::Unary(function, a) => unary(function, step.dtype, &v(a)),
                Term::Binary(function, a, b) => binary(function, step.dtype, &v(a), &v(b)),
                Term::Select(mask, a, b) => format!("{} != 0 ? {} : {}", v(mask), v(a), v(b)),
                Term::Across(_, a) => {
                    ends_pass = Some((passes, a));
                    passes += 1;
                    format!("across[{}]", passes - 1)
                }
                Term::Spread(a) => v(a),
                Term::Key(score, id) => format!("key_of({}, {})", v(score), v(id)),
                Term::IdOf(key) => format!("id_of({})", v(key)),
                Term::ScoreOf(key) => format!("score_of({})", v(key)),
            };
            Statement { dtype: step.dtype, value, load_of_four, ends_pass }
        });
        statements.collect()
    }

    /// One load of the four cells from `at`, if each such four is an aligned vector.
    fn load_of_four(&self, buffer: BufferId, access: &Access, at: &str) -> Option<String> {
        let is_vector = access.column_stride == 1 && self.starts(buffer, access).is_multiple_of(4);
        let space = self.space(buffer);
        let pointer = format!("({} + ({at}))", self.name(buffer));
        match self.plan.buffers[buffer].dtype {
            _ if !is_vector => None,
            dtype if dtype == self.plan.precision.wide() => {
                Some(format!("*({space} const real4 *){pointer}"))
            }
            DType::Half if self.plan.coarsest == Precision::F16 => {
                Some(format!("widened4(*({space} const ushort4 *){pointer})"))
            }
            _ => None,
        }
    }

    fn position(&self, access: &Access) -> String {
        let mut terms = self.row_terms(access, "row");
        let stride = access.column_stride;
        terms.extend((stride > 0).then(|| format!("column{}", self.times(stride))));
        sum(terms)
    }

    /// [`Access::row_start`] of the variable `row`.
    pub fn row_start(&self, access: &Access, row: &str) -> String {
        sum(self.row_terms(access, row))
    }

    fn row_terms(&self, access: &Access, row: &str) -> Vec<String> {
        let mut terms = Vec::from_iter((access.offset > 0).then(|| self.index(access.offset)));
        let mut inner = 1;
        for (index, (axis, stride)) in access.row_axes.iter().zip(self.strides(access)).enumerate()
        {
            let mut coordinate =
                if inner == 1 { row.to_owned() } else { format!("{row} / {inner}") };
            if index + 1 < access.row_axes.len() {
                coordinate = format!("{coordinate} % {}", axis.extent);
            }
            terms.extend((axis.stride > 0).then(|| coordinate + &stride));
            inner *= axis.extent;
        }
        terms
    }

    /// What multiplies the coordinate along each of the rows' axes.
    fn strides(&self, Access { row_axes, .. }: &Access) -> Vec<String> {
        let mut written = self.strides.borrow_mut();
        if let Some((_, strides)) = written.iter().find(|(axes, _)| axes == row_axes) {
            return strides.clone();
        }
        let strides: Vec<String> = row_axes.iter().map(|axis| self.times(axis.stride)).collect();
        // Single axes may be alike by chance, and sizes would then share no kernel.
        written.extend((row_axes.len() > 1).then(|| (row_axes.clone(), strides.clone())));
        strides
    }

    fn times(&self, stride: usize) -> String {
        if stride > 1 { format!(" * {}", self.index(stride)) } else { String::new() }
    }
}

fn sum(terms: Vec<String>) -> String {
    if terms.is_empty() { "0".to_owned() } else { terms.join(" + ") }
}
