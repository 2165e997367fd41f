//! The few ways of moving items, of which all X_eTaL's structural functions are made.

use overtake_array::ir::{Op, Role};

use super::traced::Traced;
use super::{Array, Cut, Dyad, Indices, Known, Operations, Type, host};
use crate::xetal::fault::{Kind, Tried, require};
use crate::xetal::limits;

impl Array {
    /// Axis `i` is the old `axes[i]`, and the others are spread. Axes that are left out have length 1.
    pub fn view(&self, axes: &[Option<usize>], shape: &[usize]) -> Tried<Self> {
        limits::require_shape(shape)?;
        if shape.contains(&0) {
            return Ok(Self::new(self.kind, Known::new(shape, Vec::new())));
        }
        let known = self.known.as_ref().map(|known| known.view(axes, shape));
        let traced = self.traced.as_ref().map(|traced| traced.view(axes, shape));
        Ok(Self { kind: self.kind, shape: shape.to_vec(), known, traced })
    }

    /// Repeated along new axes, before and after its own.
    pub fn spread(&self, before: &[usize], after: &[usize]) -> Tried<Self> {
        let kept = (0..self.shape.len()).map(Some);
        let axes = before.iter().map(|_| None).chain(kept).chain(after.iter().map(|_| None));
        self.view(&axes.collect::<Vec<_>>(), &[before, &self.shape, after].concat())
    }

    /// A single value as a vector of one, and any other array as it is.
    pub fn with_axis(&self) -> Tried<Self> {
        self.spread(if self.shape.is_empty() { &[1] } else { &[] }, &[])
    }

    fn permuted(&self, order: &[usize]) -> Tried<Self> {
        let shape: Vec<usize> = order.iter().map(|&axis| self.shape[axis]).collect();
        self.view(&order.iter().copied().map(Some).collect::<Vec<_>>(), &shape)
    }

    pub fn with_axis_moved(&self, from: usize, to: usize) -> Tried<Self> {
        let mut order: Vec<usize> = (0..self.shape.len()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.permuted(&order)
    }
}

impl Operations {
    /// Axis `i` is the old `order[i]`.
    pub fn transpose(&mut self, of: &Array, order: &[usize]) -> Tried<Array> {
        let same = |_: &mut _, known: &[&Known]| Ok(known[0].clone());
        self.make(of.kind, &of.shape, &[of], same, |_, traced| Ok(traced[0].clone()))?
            .permuted(order)
    }

    pub fn slice(&mut self, of: &Array, axis: usize, cut: Cut) -> Tried<Array> {
        let mut shape = of.shape.clone();
        shape[axis] = cut.length;
        self.make(
            of.kind,
            &shape,
            &[of],
            |_, known| Ok(known[0].slice(axis, cut.start, cut.length, cut.step)),
            |graph, traced| traced[0].slice(graph, axis, cut),
        )
    }

    /// The major cell at a position, from 0.
    pub fn cell(&mut self, of: &Array, at: usize) -> Tried<Array> {
        let axes: Vec<_> = (1..of.shape.len()).map(Some).collect();
        self.slice(of, 0, Cut::run(at, 1))?.view(&axes, &of.shape[1..])
    }

    /// Replaces `axis` with two: which window, and the position within it.
    pub fn windows(&mut self, of: &Array, axis: usize, size: usize, step: usize) -> Tried<Array> {
        let mut shape = of.shape.clone();
        shape.splice(axis..=axis, [(of.shape[axis] - size) / step + 1, size]);
        self.make(
            of.kind,
            &shape,
            &[of],
            |_, known| Ok(known[0].windows(axis, size, step)),
            |graph, traced| traced[0].windows(graph, axis, size, step),
        )
    }

    /// To a shape of as many items.
    pub fn reshape(&mut self, of: &Array, shape: &[usize]) -> Tried<Array> {
        let long = |shape: &[usize]| shape.iter().copied().filter(|&n| n != 1).collect::<Vec<_>>();
        if long(shape) == long(&of.shape) {
            let mut old = (0..of.shape.len()).filter(|&axis| of.shape[axis] != 1);
            let axes = shape.iter().map(|&extent| if extent == 1 { None } else { old.next() });
            return of.view(&axes.collect::<Vec<_>>(), shape);
        }
        self.make(
            of.kind,
            shape,
            &[of],
            |budget, known| known[0].reshape(shape, budget),
            |graph, traced| {
                let value = traced[0].value(graph)?;
                graph.reshape(value, shape).map(|value| Traced::whole(graph, value))
            },
        )
    }

    /// Of one or more parts that differ only along `axis`.
    pub fn join(&mut self, parts: &[Array], axis: usize) -> Tried<Array> {
        let parts = self.of_one_type(parts)?;
        let mut shape = parts[0].shape.clone();
        shape[axis] = parts.iter().fold(0, |sum, part| part.shape[axis].saturating_add(sum));
        let filled: Vec<&Array> = parts.iter().filter(|part| part.count() > 0).collect();
        if let [only] = filled[..] {
            return Ok(only.clone());
        }
        self.make(
            parts[0].kind,
            &shape,
            &filled,
            |budget, known| host::join(budget, known, axis, &shape),
            |graph, traced| {
                let parts = traced.iter().map(|part| part.value(graph)).collect::<Tried<_>>()?;
                graph.concat(parts, axis).map(|value| Traced::whole(graph, value))
            },
        )
    }

    /// The major cells at these positions, which count from 0 and lie within `table`.
    pub fn pick(&mut self, table: &Array, positions: Vec<usize>) -> Tried<Array> {
        if let Some(cut) = evenly_spaced(&positions) {
            return self.slice(table, 0, cut);
        }
        let ids = Array::vector(Type::Int, positions.into_iter().map(|at| at as u64).collect());
        self.gather(table, &ids)
    }

    /// The major cells at `indices`, which count from 1.
    pub fn select(&mut self, indices: &Array, table: &Array) -> Tried<Array> {
        require!(indices.kind.is_whole(), "indices must be Int, not {indices}");
        let table = table.with_axis()?;
        let one = Array::single(Type::Int, 1);
        let rows = table.shape[0];
        if indices.known.is_some() {
            let all = self.counts(indices, "an index")?;
            if let Some(stray) = all.iter().find(|&&index| !(1..=rows as i64).contains(&index)) {
                let problem = format!("the index {stray} is outside 1 to {rows}, in {table}");
                return Err(Kind::Error.because(problem));
            }
            if indices.traced.is_none() {
                let picked =
                    self.pick(&table, all.iter().map(|&index| index as usize - 1).collect())?;
                return self.reshape(&picked, &[&indices.shape, &table.shape[1..]].concat());
            }
        }
        require!(rows > 0, "no index lies within {table}");
        self.note_indices(indices, rows);
        if table.known.is_none() || self.both {
            let ids = self.dyad(Dyad::Subtract, indices, &one)?;
            return self.gather(&table, &ids);
        }
        // A spare first row saves the stage that would take 1 from each index.
        let spare = self.slice(&table, 0, Cut::run(0, 1))?;
        let name = table.known().and_then(|known| known.name.clone());
        let padded = self.join(&[spare, table], 0)?.named(name);
        self.gather(&padded, indices)
    }

    fn gather(&mut self, table: &Array, ids: &Array) -> Tried<Array> {
        let shape = [&ids.shape, &table.shape[1..]].concat();
        self.make(
            table.kind,
            &shape,
            &[table, ids],
            |budget, known| host::gather(budget, known[0], known[1], &shape),
            |graph, traced| {
                let table = traced[0].value(graph)?;
                let ids = traced[1].value(graph)?;
                graph.push(Op::Gather { table, ids }).map(|value| Traced::whole(graph, value))
            },
        )
    }

    fn note_indices(&mut self, indices: &Array, rows: usize) {
        let Some(Traced { base: mut value, .. }) = indices.traced else { return };
        let mut all = true;
        loop {
            match self.graph.op(value) {
                Op::Reshape { of, .. } | Op::Transpose { of, .. } | Op::Broadcast { of, .. } => {
                    value = *of
                }
                Op::Slice { of, .. } => (value, all) = (*of, false),
                Op::Input { name, role: Role::Fresh, .. } => {
                    let origin = self.graph.origin;
                    return self.indices.push(Indices { input: name.clone(), all, rows, origin });
                }
                _ => return,
            }
        }
    }
}

/// The positions as a slice, if they rise evenly.
pub(in crate::xetal) fn evenly_spaced(positions: &[usize]) -> Option<Cut> {
    let start = *positions.first()?;
    let step = positions.get(1).map_or(Some(1), |next| next.checked_sub(start))?;
    let even = step > 0 && positions.windows(2).all(|pair| pair[0] + step == pair[1]);
    even.then_some(Cut { start, length: positions.len(), step })
}
