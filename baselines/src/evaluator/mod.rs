//! The reference: f64 and i64, one whole-array operation at a time, straight from the program.
//!
//! It judges the other engines, so it shares no arithmetic and no planning with them, and it is
//! written to be read. For that it can carry an error bound beside each number.

mod arithmetic;
mod bounded;
mod indexed;
mod memory;
mod product;
mod real;
mod session;
mod stored;
mod tensor;

pub use arithmetic::best_first;
pub use bounded::{Bounded, Rounding, Trial};
use memory::deaths;
pub use memory::working_bytes;
use ndarray::{ArrayBase, Axis, IxDyn, RawData, Slice};
use overtake_array::ir::{Node, Op, Scalar};
use overtake_array::{DType, Port, Program, Value};
use real::{Arithmetic, Plain, Real};
pub use session::Evaluator;
use stored::Stored;
pub use tensor::Tensor;
use tensor::{Elements, moved};

/// A program with its resident arrays.
pub struct Reference<'a, A: Arithmetic = Plain> {
    program: Program,
    residents: Vec<Held<'a, A::Real>>,
    arithmetic: A,
}

#[derive(Clone)]
enum Held<'a, R> {
    Wide(Tensor<R>),
    Stored(Stored<'a>),
}

impl<R: Real> Held<'_, R> {
    fn wide(self) -> Tensor<R> {
        match self {
            Self::Wide(tensor) => tensor,
            Self::Stored(stored) => Tensor::Floats(stored.wide()),
        }
    }
}

impl<'a> Reference<'a> {
    /// In plain f64. It copies no weights, and shares large operations among all cores.
    pub fn new(program: &Program, residents: &[&'a [u8]]) -> Self {
        Self::with(Plain { is_threaded: true }, program, residents)
    }

    /// For timing: it keeps its own residents in f64, and uses one thread.
    fn owning(program: &Program, residents: &[&[u8]]) -> Self {
        let ports = program.residents().into_iter().zip(residents);
        let residents = ports.map(|(port, bytes)| Held::Wide(Tensor::widen(&port, bytes)));
        let arithmetic = Plain { is_threaded: false };
        Self { program: program.clone(), residents: residents.collect(), arithmetic }
    }
}

impl<'a, A: Arithmetic> Reference<'a, A> {
    pub fn with(arithmetic: A, program: &Program, residents: &[&'a [u8]]) -> Self {
        let hold = |(port, &bytes): (Port, &&'a [u8])| match port.dtype {
            DType::Int => Held::Wide(Tensor::widen(&port, bytes)),
            _ => Held::Stored(Stored::new(&port, bytes)),
        };
        let residents = program.residents().into_iter().zip(residents).map(hold).collect();
        Self { program: program.clone(), residents, arithmetic }
    }

    /// The `wanted` values of one call.
    pub fn evaluate(&self, fresh: &[&[u8]], wanted: &[Value]) -> Vec<Tensor<A::Real>> {
        self.evaluate_watched(fresh, wanted, &mut |_, _| {})
    }

    /// Makes a call: replaces the state, and returns the `wanted` values. `watch` sees the result
    /// of each operation.
    pub fn advance(
        &mut self,
        fresh: &[&[u8]],
        wanted: &[Value],
        watch: &mut dyn FnMut(Value, &Tensor<A::Real>),
    ) -> Vec<Tensor<A::Real>> {
        let ports = self.program.residents();
        let updates = self.program.updates();
        let all = wanted.iter().copied().chain(updates.iter().map(|update| update.value));
        let mut results = self.evaluate_watched(fresh, &all.collect::<Vec<_>>(), watch);
        for (update, result) in updates.iter().zip(results.split_off(wanted.len())) {
            if let Some(index) = ports.iter().position(|port| port.value == update.state) {
                self.residents[index] = Held::Wide(result);
            }
        }
        results
    }

    fn evaluate_watched(
        &self,
        fresh: &[&[u8]],
        wanted: &[Value],
        watch: &mut dyn FnMut(Value, &Tensor<A::Real>),
    ) -> Vec<Tensor<A::Real>> {
        let program = &self.program;
        let mut values: Vec<Option<Held<'a, A::Real>>> = vec![None; program.nodes().len()];
        for (port, bytes) in program.fresh().iter().zip(fresh) {
            values[port.value.0] = Some(Held::Wide(Tensor::widen(port, bytes)));
        }
        for (port, held) in program.residents().iter().zip(&self.residents) {
            values[port.value.0] = Some(held.clone());
        }
        let at = |values: &[Option<Held<'a, A::Real>>], value: Value| {
            values[value.0].clone().expect("a value lives until its last use")
        };
        let needed = program.needed_for(wanted);
        for (index, dead) in deaths(program, wanted).into_iter().enumerate() {
            if values[index].is_none() && needed[index] {
                let result = self.step(program.node(Value(index)), |value| at(&values, value));
                if let Held::Wide(tensor) = &result {
                    watch(Value(index), tensor);
                }
                values[index] = Some(result);
            }
            dead.into_iter().for_each(|value| values[value.0] = None);
        }
        wanted.iter().map(|&value| at(&values, value).wide()).collect()
    }

    /// The operations that can read a stored array in place; `apply` has the rest.
    fn step(&self, node: &Node, at: impl Fn(Value) -> Held<'a, A::Real>) -> Held<'a, A::Real> {
        let shape = &node.shape[..];
        Held::Wide(match node.op {
            Op::Transpose { of, .. } | Op::Slice { of, .. } => match at(of) {
                Held::Stored(stored) => return Held::Stored(stored.view(&node.op)),
                Held::Wide(tensor) => moved!(tensor, |a| view(&node.op, a)),
            },
            Op::Matmul { left, right } => {
                product::matmul(&self.arithmetic, &at(left).wide().floats(), at(right), shape)
            }
            Op::Gather { table, ids } => {
                let ids = at(ids).wide().ints();
                match at(table) {
                    Held::Stored(table) => Tensor::Floats(table.gather(&ids, shape)),
                    Held::Wide(table) => moved!(table, |a| indexed::gather(a.view(), &ids, shape)),
                }
            }
            _ => apply(&self.arithmetic, node, |value| at(value).wide()),
        })
    }
}

fn view<S: RawData>(op: &Op, of: ArrayBase<S, IxDyn>) -> ArrayBase<S, IxDyn> {
    match op {
        Op::Transpose { axes, .. } => of.permuted_axes(&axes[..]),
        &Op::Slice { axis, start, length, step, .. } => {
            let positions = Slice::from(start..=start + (length - 1) * step);
            of.slice_axis_move(Axis(axis), positions.step_by(step as isize))
        }
        _ => unreachable!("no other operation is a view"),
    }
}

fn apply<A: Arithmetic>(
    math: &A,
    node: &Node,
    at: impl Fn(Value) -> Tensor<A::Real>,
) -> Tensor<A::Real> {
    let shape = &node.shape[..];
    match &node.op {
        Op::Input { .. } => unreachable!("inputs are bound before evaluation"),
        Op::Constant { value: Scalar::Float(x) } => {
            Tensor::Floats(Elements::from_elem(shape, math.constant(*x)))
        }
        Op::Constant { value: Scalar::Int(n) } => Tensor::Ints(Elements::from_elem(shape, *n)),
        Op::Iota { .. } => Tensor::Ints(Elements::from_shape_fn(shape, |at| at[0] as i64)),
        Op::Unary { function, of } => arithmetic::unary(math, *function, at(*of)),
        Op::Binary { function, left, right } => {
            arithmetic::binary(math, *function, at(*left), at(*right), shape)
        }
        Op::Select { mask, then, otherwise } => {
            arithmetic::select(at(*mask), at(*then), at(*otherwise), shape)
        }
        &Op::TopK { of, k, gives } => arithmetic::top_k(math, at(of).floats(), k, gives, shape),
        Op::Reduce { function, of, axis } => {
            arithmetic::reduce(math, *function, at(*of), Axis(*axis))
        }
        Op::Broadcast { of, .. } => moved!(at(*of), |a| tensor::spread(&a, shape).to_shared()),
        Op::Reshape { of, .. } => moved!(at(*of), |a| tensor::reshaped(a, shape)),
        &Op::Windows { of, axis, size, step } => moved!(at(of), |a| {
            let positions = (0..shape[axis]).flat_map(|window| window * step..window * step + size);
            let picked = a.select(Axis(axis), &positions.collect::<Vec<_>>());
            tensor::shaped(picked.iter().copied(), shape)
        }),
        Op::Concat { parts, axis } => tensor::join(parts.iter().map(|&p| at(p)).collect(), *axis),
        &Op::Scatter { table, ids, rows, combine } => {
            let [table, rows] = [table, rows].map(|value| at(value).floats());
            Tensor::Floats(indexed::scatter(math, combine, table, &at(ids).ints(), rows))
        }
        &Op::GatherMatmul { left, right, ids } => {
            let [left, right] = [left, right].map(|value| at(value).floats());
            Tensor::Floats(indexed::gather_matmul(math, left, &right, &at(ids).ints(), shape))
        }
        Op::Transpose { .. } | Op::Slice { .. } | Op::Matmul { .. } | Op::Gather { .. } => {
            unreachable!("`step` has these")
        }
    }
}
