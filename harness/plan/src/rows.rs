//! The batch-axis analysis: is each row of the outputs a function of the same row of the inputs?
//!
//! If so, any run of rows can be computed alone. That gives the CPU its row tiles, and lets the
//! checker evaluate a few rows of a large batch.

use overtake_array::ir::{Node, Op, Role};
use overtake_array::{Program, Value};

/// A program whose rows are independent.
#[derive(Clone, Debug)]
pub struct RowWise {
    program: Program,
    batch: usize,
    /// By value: the axis that has the batch as a factor; `None` if the value is the same for every
    /// row.
    axes: Vec<Option<usize>>,
    /// By value: the factor of that axis that lies outside the batch, as tokens do in PyTorch's own
    /// attention.
    outers: Vec<usize>,
}

/// Rows mix, or the analysis cannot show that they do not.
struct Mixed;

impl RowWise {
    pub fn analyse(program: &Program) -> Option<Self> {
        let batch = *program.fresh().first()?.shape.first()?;
        let mut found = Self { program: program.clone(), batch, axes: vec![], outers: vec![] };
        // One row has no other to mix with, however its axis of 1 comes and goes.
        let mut ports = program.fresh().into_iter().chain(program.outputs());
        if ports.all(|port| port.shape.first() == Some(&1)) {
            found.axes = vec![None; program.nodes().len()];
            return program.updates().is_empty().then_some(found);
        }
        let users = crate::users::of_values(program);
        for node in program.nodes() {
            found.adopt_padding(node, &users);
            let (axis, outer) = found.place(node).ok()?;
            found.axes.push(axis);
            found.outers.push(outer);
        }
        let leads = |Value(index)| (found.axes[index], found.outers[index]) == (Some(0), 1);
        let by_row = program.outputs().iter().all(|port| leads(port.value));
        (by_row && program.updates().is_empty()).then_some(found)
    }

    pub fn batch(&self) -> usize {
        self.batch
    }

    /// The same program for another number of rows. A program of one row cannot grow.
    pub fn with_rows(&self, rows: usize) -> Program {
        assert!(rows == 1 || rows > 1 && self.batch > 1);
        let resized =
            self.program.edited(|value, op| {
                if let Op::Input { shape, .. }
                | Op::Reshape { shape, .. }
                | Op::Broadcast { shape, .. } = op
                    && let Some(axis) = self.axes[value.0]
                {
                    shape[axis] = shape[axis] / self.batch * rows;
                }
            });
        resized.expect("no operation of a row-wise program depends on the number of rows")
    }

    /// A broadcast that is only joined to each row has as many rows as the batch does.
    fn adopt_padding(&mut self, node: &Node, users: &[Vec<Value>]) {
        let Op::Concat { parts, .. } = &node.op else { return };
        let placed = |part: &Value| Some((self.axes[part.0]?, self.outers[part.0]));
        let Some((axis, outer)) = parts.iter().find_map(placed) else { return };
        for &part in parts {
            let Op::Broadcast { of, shape } = &self.program.node(part).op else { continue };
            let from = &self.program.node(*of).shape;
            let spread = (axis + from.len())
                .checked_sub(shape.len())
                .is_none_or(|source_axis| from[source_axis] == 1);
            if self.axes[part.0].is_none() && spread && users[part.0].len() == 1 {
                self.axes[part.0] = Some(axis);
                self.outers[part.0] = outer;
            }
        }
    }

    /// A node's axis and outer factor. Only a reshape changes the second.
    fn place(&self, node: &Node) -> Result<(Option<usize>, usize), Mixed> {
        let by_row = node.op.operands().into_iter().filter(|value| self.axes[value.0].is_some());
        let mut outers = by_row.map(|value| self.outers[value.0]);
        let outer = outers.next().unwrap_or(1);
        if let Op::Reshape { of, shape } = &node.op
            && let Some(axis) = self.axes[of.0]
        {
            let before = |shape: &[usize], axis| shape[..axis].iter().product::<usize>();
            let outside = before(&self.program.node(*of).shape, axis) * outer;
            let places = (0..shape.len()).filter(|&new| outside.is_multiple_of(before(shape, new)));
            let places = places.map(|new| (new, outside / before(shape, new)));
            let fitting =
                places.filter(|&(new, outer)| shape[new].is_multiple_of(outer * self.batch));
            let (new, outer) = fitting.min_by_key(|&(_, outer)| outer).ok_or(Mixed)?;
            return Ok((Some(new), outer));
        }
        if outers.all(|other| other == outer) { Ok((self.axis(node)?, outer)) } else { Err(Mixed) }
    }

    fn axis(&self, node: &Node) -> Result<Option<usize>, Mixed> {
        let axis_of = |value: Value| self.axes[value.0];
        let shape_of = |value: Value| &self.program.node(value).shape;
        let operands = node.op.operands();
        if let Op::Input { role: Role::Fresh, .. } = node.op {
            return holds(node.shape.first() == Some(&self.batch), 0);
        }
        let Some((first, axis)) = operands.iter().find_map(|&v| Some((v, axis_of(v)?))) else {
            return Ok(None);
        };
        match &node.op {
            Op::Input { .. } | Op::Constant { .. } | Op::Iota { .. } | Op::Reshape { .. } => {
                Ok(None)
            }
            Op::Unary { .. } | Op::Binary { .. } | Op::Select { .. } | Op::Broadcast { .. } => {
                let added = |value: Value| node.shape.len() - shape_of(value).len();
                let axis = axis + added(first);
                let agrees = |&value: &Value| {
                    let operand_axis = axis.checked_sub(added(value));
                    let extent =
                        operand_axis.map_or(1, |operand_axis| shape_of(value)[operand_axis]);
                    match axis_of(value) {
                        None => extent == 1,
                        batch => batch == operand_axis && extent == node.shape[axis],
                    }
                };
                holds(operands.iter().all(agrees), axis)
            }
            Op::Transpose { axes, .. } => Ok(axes.iter().position(|&old| old == axis)),
            Op::Slice { axis: along, .. } | Op::Reduce { axis: along, .. } => {
                holds(*along != axis, axis)
            }
            Op::TopK { .. } => holds(axis + 1 < node.shape.len(), axis),
            Op::Windows { axis: along, .. } => {
                holds(*along != axis, axis + usize::from(*along < axis))
            }
            Op::Concat { parts, axis: along } => {
                holds(*along != axis && parts.iter().all(|&p| axis_of(p) == Some(axis)), axis)
            }
            Op::Gather { table, ids } => match (axis_of(*table), axis_of(*ids)) {
                (None, _) => Ok(Some(axis)),
                (Some(1..), None) => Ok(Some(axis - 1 + shape_of(*ids).len())),
                _ => Err(Mixed),
            },
            Op::Scatter { .. } => Err(Mixed),
            Op::GatherMatmul { left, right, ids } => {
                let axes = [*left, *right, *ids].map(axis_of);
                holds(axes == [Some(axis), None, Some(axis)], axis)
            }
            Op::Matmul { left, right } => {
                let rank = node.shape.len();
                let right_rank = shape_of(*right).len();
                match (axis_of(*left), axis_of(*right)) {
                    (Some(_), None) => {
                        holds(axis == rank - 2 || (axis < rank - 2 && right_rank == 2), axis)
                    }
                    (None, _) => holds(axis == right_rank - 1, rank - 1),
                    (_, Some(other)) => holds(axis == other && axis < right_rank - 2, axis),
                }
            }
        }
    }
}

fn holds(condition: bool, axis: usize) -> Result<Option<usize>, Mixed> {
    if condition { Ok(Some(axis)) } else { Err(Mixed) }
}
