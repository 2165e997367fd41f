//! Compiles an expression for a machine whose one accumulator is a tile of vector registers.

use overtake_array::DType;
use overtake_array::ir::{Binary, Scalar, Unary};
use overtake_plan::{Access, BufferId, Expr, Plan, Stage, Term};

/// The most results that an expression sets aside, and the most loads that it has.
pub(super) const SLOTS: usize = 24;
pub(super) const LOADS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    /// Contiguous cells of a load, by its number.
    Cells(usize),
    /// A load that has one number for each row.
    RowNumber(usize),
    Number(f32),
    Slot(usize),
}

/// Each takes the accumulator first, and its operand second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Function {
    Set,
    Add,
    Sub,
    SubFrom,
    Mul,
    Div,
    DivInto,
    Max,
    Min,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Instruction {
    Apply(Function, Operand),
    Unary(Unary),
    Keep(usize),
    /// Adds products of two loads, as a depthwise filter does. The first loads all have the same strides,
    /// and each second one is the same for every row.
    Taps(Vec<[usize; 2]>),
}

pub(super) struct Code {
    pub instructions: Vec<Instruction>,
    /// The head's results are the load after these.
    pub loads: Vec<(BufferId, Access)>,
}

struct Compiler<'a> {
    expr: &'a Expr,
    /// A single row is folded into several, and no load then stays the same for all.
    has_rows: bool,
    code: Code,
    /// By step: where its result can be read, and the steps that read it.
    homes: Vec<Option<Operand>>,
    readers: Vec<Vec<usize>>,
    /// The step whose result the accumulator holds.
    held: Option<usize>,
    free_slots: Vec<usize>,
}

impl Code {
    /// `None` unless it is arithmetic on f32, whose loads are contiguous or one number to a row.
    pub fn compile(plan: &Plan, stage: &Stage) -> Option<Self> {
        let expr = &stage.expr;
        let count = expr.steps.len();
        let mut compiler = Compiler {
            expr,
            has_rows: stage.rows > 1,
            code: Self { instructions: Vec::new(), loads: Vec::new() },
            homes: vec![None; count],
            readers: vec![Vec::new(); count],
            held: None,
            free_slots: (0..SLOTS).collect(),
        };
        compiler.place_leaves(plan)?;
        for step in 0..count {
            if compiler.homes[step].is_none() && !compiler.is_left_to_sum(step) {
                compiler.compute(step)?;
            }
        }
        compiler.fetch(count - 1)?;
        Some(compiler.code)
    }
}

impl Compiler<'_> {
    fn place_leaves(&mut self, plan: &Plan) -> Option<()> {
        let is_load = |term| matches!(term, Term::Load { .. });
        let head = self.expr.steps.iter().filter(|step| is_load(step.term)).count();
        for (index, step) in self.expr.steps.iter().enumerate() {
            (step.dtype == DType::Float && head < LOADS).then_some(())?;
            match step.term {
                Term::Head => self.homes[index] = Some(Operand::Cells(head)),
                Term::Constant(Scalar::Float(x)) if !x.is_nan() => {
                    self.homes[index] = Some(Operand::Number(x as f32));
                }
                Term::Load { buffer, access } if plan.buffers[buffer].dtype == DType::Float => {
                    let access = &self.expr.accesses[access];
                    let kind = [Operand::RowNumber, Operand::Cells].get(access.column_stride)?;
                    self.homes[index] = Some(kind(self.code.loads.len()));
                    self.code.loads.push((buffer, access.clone()));
                }
                Term::Unary(_, a) => self.readers[a].push(index),
                Term::Binary(_, a, b) => [a, b].iter().for_each(|&of| self.readers[of].push(index)),
                _ => return None,
            }
        }
        Some(())
    }

    /// The two loads of a product that can be one of [`Instruction::Taps`].
    fn tap(&self, step: usize) -> Option<[usize; 2]> {
        let Term::Binary(Binary::Mul, a, b) = self.expr.steps[step].term else { return None };
        let [Some(Operand::Cells(a)), Some(Operand::Cells(b))] = [a, b].map(|of| self.homes[of])
        else {
            return None;
        };
        let loads = &self.code.loads;
        (self.has_rows && a < loads.len() && loads.get(b)?.1.repeats_rows()).then_some([a, b])
    }

    fn is_left_to_sum(&self, step: usize) -> bool {
        let &[reader] = &self.readers[step][..] else { return false };
        self.tap(step).is_some()
            && matches!(self.expr.steps[reader].term, Term::Binary(Binary::Add, _, b) if b == step)
    }

    fn apply(&mut self, function: Function, step: usize) -> Option<()> {
        self.code.instructions.push(Instruction::Apply(function, self.homes[step]?));
        Some(())
    }

    fn fetch(&mut self, step: usize) -> Option<()> {
        if self.held == Some(step) { Some(()) } else { self.apply(Function::Set, step) }
    }

    fn compute(&mut self, step: usize) -> Option<()> {
        match self.expr.steps[step].term {
            Term::Unary(function, a) => {
                self.fetch(a)?;
                self.code.instructions.push(Instruction::Unary(function));
            }
            Term::Binary(_, a, b) if self.is_left_to_sum(b) => {
                self.fetch(a)?;
                self.add_tap(self.tap(b)?);
            }
            Term::Binary(function, a, b) => {
                let [plain, turned] = match function {
                    Binary::Add => [Function::Add; 2],
                    Binary::Mul => [Function::Mul; 2],
                    Binary::Max => [Function::Max; 2],
                    Binary::Min => [Function::Min; 2],
                    Binary::Sub => [Function::Sub, Function::SubFrom],
                    Binary::Div => [Function::Div, Function::DivInto],
                    _ => return None,
                };
                if self.held == Some(b) {
                    self.apply(turned, a)?;
                } else {
                    self.fetch(a)?;
                    self.apply(plain, b)?;
                }
            }
            _ => return None,
        }
        self.held = Some(step);
        self.keep(step)
    }

    fn add_tap(&mut self, tap: [usize; 2]) {
        let Code { instructions, loads } = &mut self.code;
        match instructions.last_mut() {
            Some(Instruction::Taps(taps))
                if loads[taps[0][0]].1.row_axes == loads[tap[0]].1.row_axes =>
            {
                taps.push(tap);
            }
            _ => instructions.push(Instruction::Taps(vec![tap])),
        }
    }

    /// Frees the slots that the step was the last to read, and gives it one unless only the next reads it.
    fn keep(&mut self, step: usize) -> Option<()> {
        for (home, readers) in self.homes.iter().zip(&self.readers) {
            if let (Some(Operand::Slot(slot)), true) = (home, readers.last() == Some(&step)) {
                self.free_slots.push(*slot);
            }
        }
        let is_computed =
            |&later: &usize| self.homes[later].is_none() && !self.is_left_to_sum(later);
        let next = (step + 1..self.homes.len()).find(is_computed);
        if self.readers[step] != Vec::from_iter(next) {
            let slot = self.free_slots.pop()?;
            self.code.instructions.push(Instruction::Keep(slot));
            self.homes[step] = Some(Operand::Slot(slot));
        }
        Some(())
    }
}
