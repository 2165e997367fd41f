//! A session: every buffer is allocated when it opens, and a call runs a list of steps.

use std::collections::{BTreeMap, BinaryHeap};
use std::marker::PhantomData;

use bytemuck::cast_slice_mut;
use overtake_array::ir::Reduction;
use overtake_array::{Array, DType, EngineError, Program, Session, Setup};

use super::elementwise;
use super::lower::{Contents, Lowered};
use super::reduce::{self, Candidate};
use super::step::{Sources, Step, Work};
use crate::vector::convert::{Narrow, narrow_ints, to_halves};
use crate::vector::math::{self, Number, Real};
use crate::{indexed, library};

/// `R` is the type of its arithmetic.
pub(super) struct Steps<R> {
    lowered: Lowered,
    memory: Memory,
    /// For each batch of a burst after the first, its own inputs' and outputs' buffers.
    later_batches: Vec<BTreeMap<usize, Option<Array>>>,
    real: PhantomData<R>,
}

struct Memory {
    /// A step takes its target out while it runs.
    buffers: Vec<Option<Array>>,
    heap: BinaryHeap<Candidate>,
    /// For a gathered product's rows, or a panel of weights.
    room: Array,
}

impl<R: Real> Steps<R> {
    pub fn open(program: &Program, lowered: Lowered, residents: &[&[u8]], burst: usize) -> Self {
        let ports = program.residents();
        let buffers = lowered.buffers.iter().map(|buffer| {
            let shape = [buffer.elements];
            Some(match buffer.contents {
                Contents::Resident(index) | Contents::State(index) => {
                    let stored = Narrow { dtype: ports[index].dtype, bytes: residents[index] };
                    match stored.dtype == buffer.dtype {
                        true => Array::from_bytes(stored.dtype, &shape, stored.bytes),
                        false => stored.widened(buffer.dtype, &shape),
                    }
                }
                contents => {
                    let mut array = Array::zeros(buffer.dtype, &shape);
                    contents.write(&mut array);
                    array
                }
            })
        });
        let ranked = lowered.once.iter().chain(&lowered.call).filter_map(|step| match step.work {
            Work::BestIds { k, .. } => Some(k),
            _ => None,
        });
        let heap = BinaryHeap::with_capacity(ranked.max().unwrap_or(0));
        let rooms = lowered.once.iter().chain(&lowered.call).map(|step| match &step.work {
            Work::GatheredProduct(product) => product.room(),
            Work::Product(product) => product.room(),
            _ => 0,
        });
        let room = Array::zeros(R::DTYPE, &[rooms.max().unwrap_or(0)]);
        let mut memory = Memory { buffers: buffers.collect(), heap, room };
        lowered.once.iter().for_each(|step| memory.run::<R>(step));
        let ports = lowered.inputs.iter().chain(lowered.outputs.iter().map(|(buffer, _)| buffer));
        let copies =
            || ports.clone().map(|&buffer| (buffer, memory.buffers[buffer].clone())).collect();
        let later_batches = (1..burst).map(|_| copies()).collect();
        Self { lowered, memory, later_batches, real: PhantomData }
    }

    fn port(&mut self, batch: usize, buffer: usize) -> &mut [u8] {
        let Some(later) = batch.checked_sub(1) else { return self.memory.bytes(buffer) };
        let array = self.later_batches[later].get_mut(&buffer).and_then(Option::as_mut);
        array.map_or(&mut [], Array::bytes_mut)
    }
}

impl Memory {
    fn bytes(&mut self, buffer: usize) -> &mut [u8] {
        self.buffers[buffer].as_mut().map_or(&mut [], Array::bytes_mut)
    }

    fn swap(&mut self, others: &mut BTreeMap<usize, Option<Array>>) {
        others.iter_mut().for_each(|(&id, other)| std::mem::swap(&mut self.buffers[id], other));
    }

    fn run<R: Real>(&mut self, step: &Step) {
        let Some(mut target) = self.buffers[step.target].take() else { return };
        let sources = Sources(&self.buffers);
        let dtype = target.dtype();
        let bytes = target.bytes_mut();
        match step.work {
            Work::Convert { of, elements } => convert::<R>(sources, of, dtype, bytes, elements),
            Work::Product(ref product) => product.run::<R>(
                sources,
                cast_slice_mut(bytes),
                cast_slice_mut(self.room.bytes_mut()),
            ),
            Work::Gather { table, rows, width, ids, count }
                if sources.dtype(table) != Some(dtype) =>
            {
                let cells = cast_slice_mut::<u8, R>(bytes).chunks_mut(width);
                for (cells, &id) in cells.zip(&sources.get::<i64>(ids)[..count]) {
                    sources.narrow(table).widen(indexed::clamped(id, rows) * width, 1, cells);
                }
            }
            Work::Group { ids, count, matrices } => {
                indexed::group(&sources.get(ids)[..count], matrices, cast_slice_mut(bytes))
            }
            Work::GatheredProduct(ref product) => {
                let room = cast_slice_mut(self.room.bytes_mut());
                product.run::<R>(sources, cast_slice_mut(bytes), room)
            }
            Work::Scatter { combine, table_rows, width, ids, count, rows } => {
                let table: &mut [R] = cast_slice_mut(bytes);
                for (&id, row) in
                    sources.get(ids)[..count].iter().zip(sources.get(rows).chunks(width))
                {
                    let cells = &mut table[indexed::clamped(id, table_rows) * width..][..width];
                    indexed::scatter_row(combine, row, cells);
                }
            }
            Work::Reduce { function: Reduction::ArgMax, of, shape } => match sources.dtype(of) {
                Some(DType::Int) => {
                    reduce::arg_max::<i64>(sources.get(of), shape, cast_slice_mut(bytes))
                }
                _ => reduce::arg_max::<R>(sources.get(of), shape, cast_slice_mut(bytes)),
            },
            Work::BestIds { scores, rows, length, k } => {
                let ids = cast_slice_mut(bytes).chunks_mut(k).take(rows);
                for (ids, scores) in ids.zip(sources.get::<R>(scores).chunks(length)) {
                    reduce::best_ids(scores, ids, &mut self.heap);
                }
            }
            _ if dtype == DType::Int => {
                move_or_combine::<R, i64>(&step.work, sources, cast_slice_mut(bytes))
            }
            _ => move_or_combine::<R, R>(&step.work, sources, cast_slice_mut(bytes)),
        }
        self.buffers[step.target] = Some(target);
    }
}

/// The steps whose results have their operands' type.
fn move_or_combine<R: Real, T: Number>(work: &Work, sources: Sources<'_>, target: &mut [T]) {
    match *work {
        Work::Copy(ref blocks) => elementwise::copy(blocks, sources, target),
        Work::Unary(function, ref blocks) => elementwise::unary(function, blocks, sources, target),
        Work::Binary(function, ref blocks) => {
            elementwise::binary(function, blocks, sources, target)
        }
        Work::Select(ref blocks) => match sources.dtype(blocks[1].buffer) {
            Some(DType::Int) => elementwise::select::<i64, T>(blocks, sources, target),
            _ => elementwise::select::<R, T>(blocks, sources, target),
        },
        Work::Reduce { function, of, shape } => {
            reduce::reduce(function, sources.get(of), shape, target)
        }
        Work::Gather { table, rows, width, ids, count } => {
            let table = sources.get(table);
            for (cells, &id) in target.chunks_mut(width).zip(&sources.get::<i64>(ids)[..count]) {
                let row = indexed::clamped(id, rows);
                cells.copy_from_slice(&table[row * width..][..width]);
            }
        }
        Work::BestScores { scores, rows, length, k, ids } => {
            let scores = sources.get::<T>(scores);
            for (at, &id) in sources.get::<i64>(ids)[..rows * k].iter().enumerate() {
                target[at] = scores[at / k * length + id as usize];
            }
        }
        Work::Convert { .. }
        | Work::Product(_)
        | Work::Group { .. }
        | Work::GatheredProduct(_)
        | Work::Scatter { .. }
        | Work::BestIds { .. } => {
            unreachable!("`Memory::run` has these")
        }
    }
}

fn convert<R: Real>(sources: Sources<'_>, of: usize, to: DType, bytes: &mut [u8], elements: usize) {
    let bytes = &mut bytes[..to.bytes(elements)];
    match (sources.dtype(of), to) {
        (Some(DType::Int), _) if to.is_int() => {
            narrow_ints(&sources.get(of)[..elements], to, bytes)
        }
        (Some(dtype), DType::Int) if dtype.is_int() => {
            Narrow { dtype, bytes: sources.get(of) }.widen_ints(0, 1, cast_slice_mut(bytes))
        }
        (Some(DType::Int), _) => math::to_float::<R>(sources.get(of), cast_slice_mut(bytes)),
        (_, DType::Int) => math::to_int::<R>(sources.get(of), cast_slice_mut(bytes)),
        (_, DType::Half) => to_halves(&sources.get(of)[..elements], cast_slice_mut(bytes)),
        _ => Narrow { dtype: DType::Half, bytes: sources.get(of) }.widen::<R>(
            0,
            1,
            cast_slice_mut(bytes),
        ),
    }
}

impl<R: Real> Session for Steps<R> {
    fn input(&mut self, index: usize) -> &mut [u8] {
        let count = self.lowered.inputs.len();
        self.port(index / count, self.lowered.inputs[index % count])
    }

    fn output(&mut self, index: usize) -> &mut [u8] {
        let count = self.lowered.outputs.len();
        let (buffer, bytes) = self.lowered.outputs[index % count];
        &mut self.port(index / count, buffer)[..bytes]
    }

    fn call(&mut self) -> Result<(), EngineError> {
        self.lowered.call.iter().for_each(|step| self.memory.run::<R>(step));
        for batch in &mut self.later_batches {
            self.memory.swap(batch);
            self.lowered.call.iter().for_each(|step| self.memory.run::<R>(step));
            self.memory.swap(batch);
        }
        Ok(())
    }

    fn reset(&mut self, residents: &[&[u8]]) -> Result<(), EngineError> {
        for (id, buffer) in self.lowered.buffers.iter().enumerate() {
            if let Contents::State(index) = buffer.contents {
                self.memory.bytes(id).copy_from_slice(residents[index]);
            }
        }
        Ok(())
    }

    /// Large enough to wake the library's threads.
    fn exercise(&mut self) -> Result<(), EngineError> {
        let a = ndarray::Array2::from_elem((192, 192), R::one());
        std::hint::black_box(a.dot(&a));
        Ok(())
    }

    fn setup(&self) -> Setup {
        let multiplies = self.lowered.call.iter().any(|step| step.multiply_adds() > 0);
        let mut setup = Setup::default();
        setup.method = Some(if multiplies { library::NAME } else { "own loops" }.to_owned());
        setup
    }
}
