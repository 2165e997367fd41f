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
use overtake_array::{Port, Program, Value};
use real::{Arithmetic, Plain, Real};
pub use session::Evaluator;
use stored::Stored;
pub use tensor::Tensor;
use tensor::{CHECKED, Elements, moved};

use crate::narrow_weights::{is_narrow, stay_packed};

/// A program with its resident arrays.
pub struct Reference<'a, A: Arithmetic = Plain> {
    program: Program,
    /// State is absent only while a call replaces it.
    residents: Vec<Option<Held<'a, A::Real>>>,
    arithmetic: A,
}

type Watch<'w, R> = &'w mut dyn FnMut(Value, &Tensor<R>);

#[derive(Clone)]
enum Held<'a, R> {
    Wide(Tensor<R>),
    Stored(Stored<'a>),
}

impl<R: Real> Held<'_, R> {
    fn wide(self) -> Tensor<R> {
        match self {
            Self::Wide(tensor) => tensor,
            Self::Stored(stored) => Tensor::Floats(stored.wide_on_threads()),
        }
    }
}

impl<'a> Reference<'a> {
    /// In plain f64. It copies no weights, and shares large operations among all cores.
    pub fn new(program: &Program, residents: &[&'a [u8]]) -> Self {
        Self::with(Plain { is_threaded: true }, program, residents)
    }

    /// For timing: it uses one thread, and keeps its own residents, in f64 unless they stay packed.
    fn owning(program: &Program, residents: &[&[u8]]) -> Self {
        let keeps = stay_packed(program);
        let ports = program.residents().into_iter().zip(residents);
        let residents = ports.map(|(port, bytes)| match keeps && is_narrow(&port) {
            true => Held::Stored(Stored::copied(&port, bytes)),
            false => Held::Wide(Tensor::widen(&port, bytes)),
        });
        let arithmetic = Plain { is_threaded: false };
        Self { program: program.clone(), residents: residents.map(Some).collect(), arithmetic }
    }

    /// Returns state to its first contents.
    fn reset(&mut self, residents: &[&[u8]]) {
        let ports = self.program.residents().into_iter().zip(residents);
        for (held, (port, bytes)) in self.residents.iter_mut().zip(ports) {
            if self.program.updates().iter().any(|update| update.state == port.value) {
                *held = Some(Held::Wide(Tensor::widen(&port, bytes)));
            }
        }
    }
}

impl<'a, A: Arithmetic> Reference<'a, A> {
    pub fn with(arithmetic: A, program: &Program, residents: &[&'a [u8]]) -> Self {
        let hold = |(port, &bytes): (Port, &&'a [u8])| match port.dtype.is_int() {
            true => Held::Wide(Tensor::widen(&port, bytes)),
            false => Held::Stored(Stored::new(&port, bytes)),
        };
        let residents =
            program.residents().into_iter().zip(residents).map(hold).map(Some).collect();
        Self { program: program.clone(), residents, arithmetic }
    }

    /// The `wanted` values of one call.
    pub fn evaluate(&self, fresh: &[&[u8]], wanted: &[Value]) -> Vec<Tensor<A::Real>> {
        self.evaluate_watched(fresh, wanted, &mut |_, _| {})
    }

    /// The same, where `watch` sees the result of each operation.
    pub fn evaluate_watched(
        &self,
        fresh: &[&[u8]],
        wanted: &[Value],
        watch: Watch<'_, A::Real>,
    ) -> Vec<Tensor<A::Real>> {
        self.run(self.residents.clone(), fresh, wanted, watch)
    }

    /// As [`Self::evaluate_watched`], and it replaces the state.
    pub fn advance(
        &mut self,
        fresh: &[&[u8]],
        wanted: &[Value],
        watch: Watch<'_, A::Real>,
    ) -> Vec<Tensor<A::Real>> {
        let ports = self.program.residents();
        let updates = self.program.updates();
        let place = |state| ports.iter().position(|port| port.value == state).expect(CHECKED);
        let residents = self.residents.clone();
        // The call then holds the old state alone, and can free it or write over it.
        updates.iter().for_each(|update| self.residents[place(update.state)] = None);
        let all = wanted.iter().copied().chain(updates.iter().map(|update| update.value));
        let mut results = self.run(residents, fresh, &all.collect::<Vec<_>>(), watch);
        for (update, result) in updates.iter().zip(results.split_off(wanted.len())) {
            self.residents[place(update.state)] = Some(Held::Wide(result));
        }
        results
    }

    fn run(
        &self,
        residents: Vec<Option<Held<'a, A::Real>>>,
        fresh: &[&[u8]],
        wanted: &[Value],
        watch: Watch<'_, A::Real>,
    ) -> Vec<Tensor<A::Real>> {
        let program = &self.program;
        let mut values: Vec<Option<Held<'a, A::Real>>> = vec![None; program.nodes().len()];
        for (port, bytes) in program.fresh().iter().zip(fresh) {
            values[port.value.0] = Some(Held::Wide(Tensor::widen(port, bytes)));
        }
        for (port, held) in program.residents().iter().zip(residents) {
            values[port.value.0] = held;
        }
        let at = |values: &[Option<Held<'a, A::Real>>], value: Value| {
            values[value.0].clone().expect("a value lives until its last use")
        };
        let needed = program.needed_for(wanted);
        for (index, dead) in deaths(program, wanted).into_iter().enumerate() {
            let node = program.node(Value(index));
            let is_due = values[index].is_none() && needed[index];
            let operands = is_due
                .then(|| Vec::from_iter(node.op.operands().into_iter().map(|v| at(&values, v))));
            // An operand that nothing else holds may be written over.
            dead.into_iter().for_each(|value| values[value.0] = None);
            if let Some(operands) = operands {
                let result = self.step(node, Operands(operands.into_iter()));
                if let Held::Wide(tensor) = &result {
                    watch(Value(index), tensor);
                }
                values[index] = Some(result);
            }
        }
        wanted.iter().map(|&value| at(&values, value).wide()).collect()
    }

    /// The operations that can read a stored array in place; `apply` has the rest.
    fn step(&self, node: &Node, mut given: Operands<'a, A::Real>) -> Held<'a, A::Real> {
        let shape = &node.shape[..];
        Held::Wide(match node.op {
            Op::Transpose { .. } | Op::Slice { .. } => match given.held() {
                Held::Stored(stored) => return Held::Stored(stored.view(&node.op)),
                Held::Wide(tensor) => moved!(tensor, |a| view(&node.op, a)),
            },
            Op::Matmul { .. } => {
                product::matmul(&self.arithmetic, &given.next().floats(), given.held(), shape)
            }
            Op::Gather { .. } => {
                let table = given.held();
                let ids = given.next().ints();
                match table {
                    Held::Stored(table) => Tensor::Floats(table.gather(&ids, shape)),
                    Held::Wide(table) => moved!(table, |a| indexed::gather(a.view(), &ids, shape)),
                }
            }
            _ => apply(&self.arithmetic, node, given),
        })
    }
}

/// An operation's operands, which it takes in order.
struct Operands<'a, R>(std::vec::IntoIter<Held<'a, R>>);

impl<'a, R: Real> Operands<'a, R> {
    fn held(&mut self) -> Held<'a, R> {
        self.0.next().expect(CHECKED)
    }

    fn next(&mut self) -> Tensor<R> {
        self.held().wide()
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
    mut given: Operands<'_, A::Real>,
) -> Tensor<A::Real> {
    let shape = &node.shape[..];
    match &node.op {
        Op::Input { .. } => unreachable!("inputs are bound before evaluation"),
        Op::Constant { value: Scalar::Float(x) } => {
            Tensor::Floats(Elements::from_elem(shape, math.constant(*x)))
        }
        Op::Constant { value: Scalar::Int(n) } => Tensor::Ints(Elements::from_elem(shape, *n)),
        Op::Iota { .. } => Tensor::Ints(Elements::from_shape_fn(shape, |at| at[0] as i64)),
        Op::Unary { function, .. } => arithmetic::unary(math, *function, given.next()),
        Op::Binary { function, .. } => {
            arithmetic::binary(math, *function, given.next(), given.next(), shape)
        }
        Op::Select { .. } => {
            arithmetic::select(math, given.next(), given.next(), given.next(), shape)
        }
        &Op::TopK { k, gives, .. } => {
            arithmetic::top_k(math, given.next().floats(), k, gives, shape)
        }
        Op::Reduce { function, axis, .. } => {
            arithmetic::reduce(math, *function, given.next(), Axis(*axis))
        }
        Op::Broadcast { .. } => moved!(given.next(), |a| tensor::spread(&a, shape).to_shared()),
        Op::Reshape { .. } => moved!(given.next(), |a| tensor::reshaped(a, shape)),
        &Op::Windows { axis, size, step, .. } => moved!(given.next(), |a| {
            let positions = (0..shape[axis]).flat_map(|window| window * step..window * step + size);
            let picked = a.select(Axis(axis), &positions.collect::<Vec<_>>());
            tensor::shaped(picked.iter().copied(), shape)
        }),
        Op::Concat { axis, .. } => tensor::join(given.0.map(Held::wide).collect(), *axis),
        &Op::Scatter { combine, .. } => {
            let table = given.next().floats();
            let ids = given.next().ints();
            Tensor::Floats(indexed::scatter(math, combine, table, &ids, given.next().floats()))
        }
        Op::GatherMatmul { .. } => {
            let [left, right] = [(); 2].map(|()| given.next().floats());
            Tensor::Floats(indexed::gather_matmul(math, left, &right, &given.next().ints(), shape))
        }
        Op::Transpose { .. } | Op::Slice { .. } | Op::Matmul { .. } | Op::Gather { .. } => {
            unreachable!("`step` has these")
        }
    }
}
