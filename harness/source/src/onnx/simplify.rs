//! Rewrites that let the planner fuse what an exporter wrote apart. They change nothing but rounding.

use overtake_array::Value;
use overtake_array::ir::{Binary, Op, Scalar};

use super::Tried;
use super::graph::Graph;

fn is_elementwise(op: &Op) -> bool {
    matches!(op, Op::Unary { .. } | Op::Binary { .. } | Op::Select { .. })
}

impl Graph {
    fn op(&self, value: Value) -> Op {
        self.dag().op(value).clone()
    }

    /// If the latest array that elementwise work reads is a reshape of a computed one: the same work before
    /// that reshape, where it can join that stage, and the shape to give its result.
    pub fn before_reshapes(&self, op: &Op) -> Option<(Op, Vec<usize>)> {
        let mut inner = is_elementwise(op).then(|| op.clone())?;
        let is_array = |value: &Value| !self.shape(*value).is_empty();
        let latest = op.operands().into_iter().filter(is_array).max_by_key(|value| value.0)?;
        let Op::Reshape { of: anchor, shape } = self.op(latest) else { return None };
        let source = self.op(anchor);
        let is_computed =
            is_elementwise(&source) || matches!(source, Op::Matmul { .. } | Op::Reduce { .. });
        (is_computed && !self.is_known(anchor)).then_some(())?;
        let before = self.shape(anchor);
        for operand in inner.operands_mut().into_iter().filter(|value| is_array(value)) {
            (self.shape(*operand) == shape && !self.is_known(*operand)).then_some(())?;
            *operand = match self.op(*operand) {
                Op::Reshape { of, .. } if self.shape(of) == before => of,
                _ if self.ends_product(anchor) => self.reshape(*operand, &before).ok()?,
                _ => return None,
            };
        }
        Some((inner, shape))
    }

    /// Whether it is a product, or one with a bias.
    fn ends_product(&self, value: Value) -> bool {
        let is_product = |value: Value| matches!(self.op(value), Op::Matmul { .. });
        let op = self.op(value);
        is_product(value) || is_elementwise(&op) && op.operands().into_iter().any(is_product)
    }

    /// If it is a view times a single number: the view, and the number. No earlier stage could multiply by
    /// that, but a product can do so afterwards.
    pub fn without_factor(&self, value: Value) -> Option<(Value, Value)> {
        let mut op = self.op(value);
        if let Op::Binary { function: Binary::Mul, left, right } = op {
            let suits = self.shape(right).is_empty()
                && self.is_known(right)
                && !self.is_known(left)
                && self.op(left).viewed().is_some();
            return suits.then_some((left, right));
        }
        let (plain, factor) = self.without_factor(op.viewed()?)?;
        *op.operands_mut()[0] = plain;
        Some((self.push(op).ok()?, factor))
    }

    /// The reals that some integers were made from, if no arithmetic has been done on them since.
    pub fn twin(&self, ints: Value) -> Option<Tried<Value>> {
        if let Some(&reals) = self.twins.borrow().get(&ints) {
            return Some(Ok(reals));
        }
        let mut view = self.op(ints);
        let reals = self.twin(view.viewed()?)?;
        Some(reals.and_then(|reals| {
            *view.operands_mut()[0] = reals;
            self.push(view)
        }))
    }

    /// The comparison of which a truth is the opposite.
    pub fn negated(&self, truth: Value) -> Option<Value> {
        let Op::Binary { function: Binary::Sub, left, right } = self.op(truth) else { return None };
        let is_one = self.op(left) == Op::Constant { value: Scalar::Float(1.0) };
        let compares = matches!(
            self.op(right),
            Op::Binary { function: Binary::Less | Binary::LessEqual | Binary::Equal, .. }
        );
        (is_one && compares).then_some(right)
    }
}
