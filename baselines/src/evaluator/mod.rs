//! The reference: f64 and i64, one whole-array operation at a time, straight from the program.
//!
//! It judges the other engines, so it shares no arithmetic and no planning with them, and it is
//! written to be read.

mod arithmetic;
mod memory;
mod product;
mod session;
mod stored;
mod tensor;

pub use arithmetic::best_first;
use memory::deaths;
pub use memory::working_bytes;
use ndarray::{ArrayBase, ArrayViewD, Axis, IxDyn, RawData, Slice};
use overtake_array::ir::{Node, Op, Scalar};
use overtake_array::{DType, Port, Program, Value};
pub use session::Evaluator;
use stored::Stored;
pub use tensor::Tensor;
use tensor::{Elements, moved};

/// A program with its resident arrays.
pub struct Reference<'a> {
    program: Program,
    residents: Vec<Held<'a>>,
    threads: usize,
}

#[derive(Clone)]
enum Held<'a> {
    Wide(Tensor),
    Stored(Stored<'a>),
}

impl Held<'_> {
    fn wide(self) -> Tensor {
        match self {
            Self::Wide(tensor) => tensor,
            Self::Stored(stored) => Tensor::Floats(stored.wide()),
        }
    }
}

impl<'a> Reference<'a> {
    /// For checking: it copies no weights, and shares large products among all cores.
    pub fn new(program: &Program, residents: &[&'a [u8]]) -> Self {
        let hold = |(port, &bytes): (Port, &&'a [u8])| match port.dtype {
            DType::Int => Held::Wide(Tensor::widen(&port, bytes)),
            _ => Held::Stored(Stored::new(&port, bytes)),
        };
        Self {
            program: program.clone(),
            residents: program.residents().into_iter().zip(residents).map(hold).collect(),
            threads: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }

    /// For timing: it keeps its own residents in f64, and uses one thread.
    fn owning(program: &Program, residents: &[&[u8]]) -> Self {
        let ports = program.residents().into_iter().zip(residents);
        let residents = ports.map(|(port, bytes)| Held::Wide(Tensor::widen(&port, bytes)));
        Self { program: program.clone(), residents: residents.collect(), threads: 1 }
    }

    /// Makes a call: replaces the state, and returns the `wanted` values.
    pub fn advance(&mut self, fresh: &[&[u8]], wanted: &[Value]) -> Vec<Tensor> {
        let (ports, updates) = (self.program.residents(), self.program.updates());
        let all = wanted.iter().copied().chain(updates.iter().map(|update| update.value));
        let mut results = self.evaluate(fresh, &all.collect::<Vec<_>>(), &|x| x);
        for (update, result) in updates.iter().zip(results.split_off(wanted.len())) {
            if let Some(index) = ports.iter().position(|port| port.value == update.state) {
                self.residents[index] = Held::Wide(result);
            }
        }
        results
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The `wanted` values of one call. Every float result, and every partial sum, passes through
    /// `round`: the identity gives the reference, and anything else imitates a narrower format.
    pub fn evaluate(
        &self,
        fresh: &[&[u8]],
        wanted: &[Value],
        round: &(impl Fn(f64) -> f64 + Sync),
    ) -> Vec<Tensor> {
        self.evaluate_storing(fresh, wanted, round, None)
    }

    /// As [`Reference::evaluate`], where each array that arithmetic makes also passes through `store`.
    pub fn evaluate_storing(
        &self,
        fresh: &[&[u8]],
        wanted: &[Value],
        round: &(impl Fn(f64) -> f64 + Sync),
        store: Option<&dyn Fn(f64) -> f64>,
    ) -> Vec<Tensor> {
        let program = &self.program;
        let mut values: Vec<Option<Held<'a>>> = vec![None; program.nodes().len()];
        for (port, bytes) in program.fresh().iter().zip(fresh) {
            values[port.value.0] = Some(Held::Wide(Tensor::widen(port, bytes)));
        }
        for (port, held) in program.residents().iter().zip(&self.residents) {
            values[port.value.0] = Some(held.clone());
        }
        let at = |values: &[Option<Held<'a>>], value: Value| {
            values[value.0].clone().expect("a value lives until its last use")
        };
        let needed = program.needed_for(wanted);
        for (index, dead) in deaths(program, wanted).into_iter().enumerate() {
            if values[index].is_none() && needed[index] {
                let node = program.node(Value(index));
                let mut result = self.step(node, |value| at(&values, value), round);
                if let (Held::Wide(Tensor::Floats(floats)), Some(store)) = (&mut result, store)
                    && node.operations(program) > 0
                {
                    floats.mapv_inplace(store);
                }
                values[index] = Some(result);
            }
            dead.into_iter().for_each(|value| values[value.0] = None);
        }
        wanted.iter().map(|&value| at(&values, value).wide()).collect()
    }

    /// The operations that can read a stored array in place; `apply` has the rest.
    fn step(
        &self,
        node: &Node,
        at: impl Fn(Value) -> Held<'a>,
        round: &(impl Fn(f64) -> f64 + Sync),
    ) -> Held<'a> {
        let shape = &node.shape[..];
        Held::Wide(match node.op {
            Op::Transpose { of, .. } | Op::Slice { of, .. } => match at(of) {
                Held::Stored(stored) => return Held::Stored(stored.view(&node.op)),
                Held::Wide(tensor) => moved!(tensor, |a| view(&node.op, a)),
            },
            Op::Matmul { left, right } => {
                product::matmul(&at(left).wide().floats(), at(right), shape, round, self.threads)
            }
            Op::Gather { table, ids } => {
                let ids = at(ids).wide().ints();
                match at(table) {
                    Held::Stored(table) => Tensor::Floats(table.gather(&ids, shape)),
                    Held::Wide(table) => moved!(table, |a| gather(a.view(), &ids, shape)),
                }
            }
            _ => apply(node, |value| at(value).wide(), round),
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

fn gather<T: Copy>(table: ArrayViewD<'_, T>, ids: &Elements<i64>, shape: &[usize]) -> Elements<T> {
    let last = table.shape()[0] as i64 - 1;
    let rows = ids.iter().flat_map(|&id| table.index_axis(Axis(0), id.clamp(0, last) as usize));
    tensor::shaped(rows.copied(), shape)
}

fn apply(node: &Node, at: impl Fn(Value) -> Tensor, round: &impl Fn(f64) -> f64) -> Tensor {
    let shape = &node.shape[..];
    match &node.op {
        Op::Input { .. } => unreachable!("inputs are bound before evaluation"),
        Op::Constant { value: Scalar::Float(x) } => {
            Tensor::Floats(Elements::from_elem(shape, round(*x)))
        }
        Op::Constant { value: Scalar::Int(n) } => Tensor::Ints(Elements::from_elem(shape, *n)),
        Op::Iota { .. } => Tensor::Ints(Elements::from_shape_fn(shape, |at| at[0] as i64)),
        Op::Unary { function, of } => arithmetic::unary(*function, at(*of), round),
        Op::Binary { function, left, right } => {
            arithmetic::binary(*function, at(*left), at(*right), shape, round)
        }
        Op::Select { mask, then, otherwise } => {
            arithmetic::select(at(*mask), at(*then), at(*otherwise), shape)
        }
        &Op::TopK { of, k, gives } => arithmetic::top_k(at(of).floats(), k, gives, shape),
        Op::Reduce { function, of, axis } => {
            arithmetic::reduce(*function, at(*of), Axis(*axis), round)
        }
        Op::Broadcast { of, .. } => moved!(at(*of), |a| tensor::spread(&a, shape).to_shared()),
        Op::Reshape { of, .. } => moved!(at(*of), |a| tensor::shaped(a.iter().copied(), shape)),
        &Op::Windows { of, axis, size, step } => moved!(at(of), |a| {
            let positions = (0..shape[axis]).flat_map(|window| window * step..window * step + size);
            let picked = a.select(Axis(axis), &positions.collect::<Vec<_>>());
            tensor::shaped(picked.iter().copied(), shape)
        }),
        Op::Concat { parts, axis } => tensor::join(parts.iter().map(|&p| at(p)).collect(), *axis),
        Op::Transpose { .. } | Op::Slice { .. } | Op::Matmul { .. } | Op::Gather { .. } => {
            unreachable!("`step` has these")
        }
    }
}
