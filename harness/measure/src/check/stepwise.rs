//! Checking a long program step by step. Where its steps amplify rounding, the final answer says
//! little. The engine can then be asked for what each step gave, and each is judged from the
//! engine's own step before it. The last is judged on the timed answer itself.

use overtake_array::ir::{Op, Role, Unary};
use overtake_array::{Builder, DType, Program, ProgramError, Value};

use super::{Checked, Checker, Slot};
use crate::MissingCell;

/// A program with fewer cuts has too few steps to amplify much.
const FEWEST_CUTS: usize = 3;

pub(crate) struct Stepwise {
    /// The program, with each cut as a further output.
    pub exposed: Program,
    /// The same, where whatever follows a cut reads it from a further input.
    restarted: Program,
}

impl Stepwise {
    pub fn of(program: &Program) -> Option<Self> {
        let mut cuts = quantised(program);
        if cuts.is_empty() {
            cuts = bottlenecks(program);
        }
        if cuts.len() < FEWEST_CUTS || !program.updates().is_empty() {
            return None;
        }
        let exposed = rebuilt(program, &cuts, false).ok()?;
        Some(Self { exposed, restarted: rebuilt(program, &cuts, true).ok()? })
    }

    /// `exposed` holds the engine's answers to the inputs of the `timed` calls.
    pub fn judge(
        &self,
        residents: Vec<&[u8]>,
        timed: &[Slot<'_>],
        exposed: &[Slot<'_>],
    ) -> Result<Checked, MissingCell> {
        let calls = timed.iter().zip(exposed).map(|((inputs, outputs), (_, all))| {
            let cuts = &all[outputs.len()..];
            ([inputs, cuts].concat(), [outputs, cuts].concat())
        });
        let checker = Checker { is_restarted: true, ..Checker::new(&self.restarted, residents) };
        let checked = checker.judge(&calls.collect::<Vec<_>>())?;
        Ok(Checked { stepwise: checked.calls, ..checked })
    }
}

/// What a quantised model rounds to codes between its products, if it does so often. One number that is
/// near a tie gets another code from a sound engine, and that changes hundreds in the next layer.
pub(super) fn quantised(program: &Program) -> Vec<Value> {
    let nodes = program.nodes();
    let is_product = |at: usize| matches!(nodes[at].op, Op::Matmul { .. });
    let mut follows_product = vec![false; nodes.len()];
    for (at, node) in nodes.iter().enumerate() {
        follows_product[at] =
            is_product(at) || node.op.operands().iter().any(|of| follows_product[of.0]);
    }
    let mut feeds_product = vec![false; nodes.len()];
    for (at, node) in nodes.iter().enumerate().rev() {
        if is_product(at) || feeds_product[at] {
            node.op.operands().iter().for_each(|of| feeds_product[of.0] = true);
        }
    }
    let is_computed = |of: Value| !matches!(program.node(of).op, Op::Input { .. });
    let rounded = nodes.iter().enumerate().filter_map(|(at, node)| match node.op {
        Op::Unary { function: Unary::Floor, of } if is_computed(of) => Some((at, of)),
        _ => None,
    });
    let between = |&(at, _): &(usize, Value)| follows_product[at] && feeds_product[at];
    if rounded.clone().filter(between).count() < FEWEST_CUTS {
        return Vec::new();
    }
    rounded.map(|(_, of)| of).collect()
}

/// The values that carry all that the rest of the program needs of its fresh inputs, and that an
/// engine has to store anyway, since a product or several operations read them.
fn bottlenecks(program: &Program) -> Vec<Value> {
    let nodes = program.nodes();
    let mut is_fresh = vec![false; nodes.len()];
    let mut users: Vec<Vec<usize>> = vec![Vec::new(); nodes.len()];
    for (at, node) in nodes.iter().enumerate() {
        let operands = node.op.operands();
        is_fresh[at] = matches!(node.op, Op::Input { role: Role::Fresh, .. })
            || operands.iter().any(|operand| is_fresh[operand.0]);
        operands.iter().for_each(|operand| users[operand.0].push(at));
    }
    program.outputs().iter().for_each(|port| users[port.value.0].push(usize::MAX));
    let is_product =
        |&user: &usize| nodes.get(user).is_some_and(|n| matches!(n.op, Op::Matmul { .. }));
    let last_input = program.fresh().iter().map(|port| port.value.0).max().unwrap_or(0);
    let mut needed_until = 0;
    let mut cuts = Vec::new();
    for at in (0..nodes.len()).filter(|&at| is_fresh[at]) {
        let is_stored = users[at].len() > 1 || users[at].iter().any(is_product);
        if at > last_input && needed_until <= at && is_stored && nodes[at].dtype != DType::Int {
            cuts.push(Value(at));
        }
        needed_until = users[at].iter().fold(needed_until, |last, &user| last.max(user));
    }
    cuts
}

fn rebuilt(program: &Program, cuts: &[Value], restarts: bool) -> Result<Program, ProgramError> {
    let mut b = Builder::with_precision(program.precision());
    // By value: what its users read.
    let mut read: Vec<Value> = Vec::new();
    let mut steps = Vec::new();
    for (at, node) in program.nodes().iter().enumerate() {
        let mut op = node.op.clone();
        op.operands_mut().into_iter().for_each(|operand| *operand = read[operand.0]);
        let mut value = b.push(op)?;
        if cuts.contains(&Value(at)) {
            steps.push(value);
            if restarts {
                value = b.fresh(&format!("given step {}", steps.len()), node.dtype, &node.shape)?;
            }
        }
        read.push(value);
    }
    for port in program.outputs() {
        let narrow = Some(port.dtype).filter(|dtype| dtype.is_narrow_port());
        b.output_as(&port.name, read[port.value.0], narrow)?;
    }
    for (nth, value) in (1..).zip(steps) {
        b.output(&format!("step {nth}"), value)?;
    }
    let built = b.finish()?;
    Ok(if program.is_unfused() { built.unfused() } else { built })
}
