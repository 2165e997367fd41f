//! A model's array, and how the graph holds it.
//!
//! Transposing and expanding only change the description. So a picture keeps its channels last from
//! one convolution to the next, and a constant that is expanded to the batch stays one row, which
//! keeps the rows independent.

use overtake_array::Value;
use overtake_array::ir::{Op, Reduction};

use super::element::Element;
use super::graph::Graph;
use super::term::Term;
use super::{Tried, limits};

#[derive(Clone)]
pub struct Tensor<'g> {
    pub graph: &'g Graph,
    pub element: Element,
    pub shape: Vec<usize>,
    /// `None` if it has no items. Along an axis that only repeats, its length is 1.
    held: Option<Value>,
    /// By the held value's axes: which of `shape`'s each is.
    order: Vec<usize>,
}

pub fn natural(rank: usize) -> Vec<usize> {
    (0..rank).collect()
}

fn picked(items: &[usize], order: &[usize]) -> Vec<usize> {
    order.iter().map(|&at| items[at]).collect()
}

fn inverse(order: &[usize]) -> Vec<usize> {
    let mut places = natural(order.len());
    places.sort_by_key(|&place| order[place]);
    places
}

/// NumPy's rule.
pub fn common_shape(a: &[usize], b: &[usize]) -> Tried<Vec<usize>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        require!(
            *extent == other || *extent == 1 || other == 1,
            "the shapes {a:?} and {b:?} do not agree"
        );
        *extent = if *extent == 1 { other } else { *extent };
    }
    limits::require_shape(&shape).map(|()| shape)
}

impl<'g> Tensor<'g> {
    pub fn new(graph: &'g Graph, element: Element, value: Value) -> Self {
        Self::in_order(graph, element, value, &natural(graph.shape(value).len()))
    }

    /// Axis `i` of `value` is the tensor's axis `order[i]`.
    pub fn in_order(graph: &'g Graph, element: Element, value: Value, order: &[usize]) -> Self {
        let shape = picked(&graph.shape(value), &inverse(order));
        Self { graph, element, shape, held: Some(value), order: order.to_vec() }
    }

    pub fn empty(graph: &'g Graph, element: Element, shape: &[usize]) -> Self {
        Self { graph, element, shape: shape.to_vec(), held: None, order: natural(shape.len()) }
    }

    pub fn of_ints(graph: &'g Graph, shape: &[usize], ints: &[i64]) -> Tried<Self> {
        if ints.is_empty() {
            return Ok(Self::empty(graph, Element::I64, shape));
        }
        Ok(Self::new(graph, Element::I64, graph.ints(shape, ints)?))
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// Where an axis lies in its order.
    pub fn place(&self, axis: usize) -> usize {
        inverse(&self.order)[axis]
    }

    pub fn is_known(&self) -> bool {
        self.held.is_none_or(|value| self.graph.is_known(value))
    }

    pub fn name(&self, name: &str) {
        self.held.into_iter().for_each(|value| self.graph.name(value, name));
    }

    /// Its axes in this order, of length 1 where they only repeat.
    pub fn compact(&self, order: &[usize]) -> Tried<Value> {
        let empty = || format!("the shape {:?} has no items, which is not supported", self.shape);
        self.graph.transpose(self.held.ok_or_else(empty)?, &picked(&inverse(&self.order), order))
    }

    pub fn arranged(&self, order: &[usize]) -> Tried<Value> {
        self.graph.broadcast(self.compact(order)?, &picked(&self.shape, order))
    }

    pub fn plain(&self) -> Tried<Value> {
        self.arranged(&natural(self.rank()))
    }

    /// In its own order, with nothing repeated along these axes.
    pub fn spelled_out(&self, axes: &[usize]) -> Tried<Value> {
        let value = self.compact(&self.order)?;
        let mut shape = self.graph.shape(value);
        axes.iter().for_each(|&axis| shape[self.place(axis)] = self.shape[axis]);
        self.graph.broadcast(value, &shape)
    }

    /// `value` is in this one's order, and has new lengths along `axes`.
    pub fn changed(&self, value: Value, axes: &[usize]) -> Self {
        let mut new = Self::in_order(self.graph, self.element, value, &self.order);
        let kept = (0..self.rank()).filter(|axis| !axes.contains(axis));
        kept.for_each(|axis| new.shape[axis] = self.shape[axis]);
        new
    }

    /// Another array of the same shape and order. `value` may only repeat along some axes.
    pub fn holding(&self, value: Value) -> Self {
        Self { held: Some(value), ..self.clone() }
    }

    /// Whether it is the same all along an axis.
    pub fn repeats(&self, axis: usize) -> bool {
        self.held.is_none_or(|value| self.graph.shape(value)[self.place(axis)] == 1)
    }

    pub fn of_reals(graph: &'g Graph, shape: &[usize], reals: &[f64]) -> Tried<Self> {
        if reals.is_empty() {
            return Ok(Self::empty(graph, Element::F32, shape));
        }
        Ok(Self::new(graph, Element::F32, graph.reals(shape, reals)?))
    }

    /// The same numbers, called another type that holds them.
    pub fn typed(self, element: Element) -> Self {
        Self { element, ..self }
    }

    pub fn real(&self) -> Tried<Self> {
        let element = if self.element.is_real() { self.element } else { Element::F32 };
        zip([self], element, |[x]| x.real())
    }

    /// Its items as reals, which must rest on no input.
    pub fn numbers(&self, what: &str) -> Tried<Vec<f64>> {
        let Some(array) = self.list(what)? else { return Ok(Vec::new()) };
        Ok((0..self.count()).map(|at| array.dtype().read(array.bytes(), at)).collect())
    }

    /// Its items, which must rest on no input.
    pub fn ints(&self, what: &str) -> Tried<Vec<i64>> {
        require!(!self.element.is_real(), "its {what} is {}, and should be whole", self.element);
        Ok(self.list(what)?.map(|array| array.ints().to_vec()).unwrap_or_default())
    }

    pub fn number(&self, what: &str) -> Tried<f64> {
        require!(self.count() == 1, "its {what} should be one number");
        Ok(self.numbers(what)?[0])
    }

    fn list(&self, what: &str) -> Tried<Option<std::rc::Rc<overtake_array::Array>>> {
        require!(
            self.is_known(),
            "its {what} depends on what an input holds, which is not supported"
        );
        self.held.map(|_| self.graph.list(self.plain()?)).transpose()
    }

    /// Axis `i` of the result is this one's axis `axes[i]`.
    pub fn transposed(&self, axes: &[usize]) -> Self {
        let shape = picked(&self.shape, axes);
        let order = picked(&inverse(axes), &self.order);
        Self { shape, order, ..*self }
    }

    pub fn expanded(&self, shape: &[usize]) -> Tried<Self> {
        let shape = common_shape(&self.shape, shape)?;
        let lifted = self.lifted(shape.len())?;
        Ok(Self { held: lifted.held.filter(|_| !shape.contains(&0)), shape, ..lifted })
    }

    /// With axes of length 1 in front.
    pub fn lifted(&self, rank: usize) -> Tried<Self> {
        self.reshaped(&[&vec![1; rank.saturating_sub(self.rank())], &self.shape[..]].concat())
    }

    pub fn reshaped(&self, shape: &[usize]) -> Tried<Self> {
        limits::require_shape(shape)?;
        let graph = self.graph;
        let element = self.element;
        let fits = shape.iter().product::<usize>() == self.count();
        require!(fits, "cannot reshape {:?} to {shape:?}", self.shape);
        let Some(held) = self.held else { return Ok(Self::empty(graph, element, shape)) };
        if shape == self.shape {
            return Ok(self.clone());
        }
        Ok(match self.regrouped(held, shape) {
            Some((order, stored_shape)) => {
                let held = Some(graph.reshape(held, &stored_shape)?);
                Self { graph, element, shape: shape.to_vec(), held, order }
            }
            None => Self::new(graph, element, graph.reshape(self.plain()?, shape)?),
        })
    }

    /// The order and the held shape after a reshape, if each run of axes that it merges lies
    /// together, and repeats along all of them or none.
    fn regrouped(&self, held: Value, shape: &[usize]) -> Option<(Vec<usize>, Vec<usize>)> {
        let long = |shape: &[usize], axis: &usize| shape[*axis] > 1;
        let laid: Vec<usize> =
            self.order.iter().copied().filter(|a| long(&self.shape, a)).collect();
        let place = |axis: usize| laid.iter().position(|&other| other == axis);
        let extents = picked(&self.graph.shape(held), &inverse(&self.order));
        let mut old = (0..self.rank()).filter(|axis| long(&self.shape, axis));
        let slots: Vec<usize> = (0..shape.len()).filter(|axis| long(shape, axis)).collect();
        // By new axis: the first old axis of its run.
        let mut leaders = vec![0; shape.len()];
        let mut run = [0, 0];
        let mut taken = 1;
        let mut given = 1;
        for &axis in &slots {
            if taken == given {
                run = [old.next()?; 2];
                taken *= self.shape[run[0]];
            }
            given *= shape[axis];
            while !taken.is_multiple_of(given) {
                let next = old.next()?;
                let alike = (extents[next] == 1) == (extents[run[0]] == 1);
                (alike && place(next)? == place(run[1])? + 1).then_some(())?;
                run[1] = next;
                taken *= self.shape[next];
            }
            leaders[axis] = run[0];
        }
        let mut moved = slots.clone();
        let mut order = natural(shape.len());
        moved.sort_by_key(|&axis| place(leaders[axis]));
        slots.iter().zip(moved).for_each(|(&slot, axis)| order[slot] = axis);
        let repeats = |axis: usize| shape[axis] == 1 || extents[leaders[axis]] == 1;
        let stored_shape =
            order.iter().map(|&axis| if repeats(axis) { 1 } else { shape[axis] }).collect();
        Some((order, stored_shape))
    }

    pub fn map(&self, formula: impl FnOnce(Term<'g>) -> Term<'g>) -> Tried<Self> {
        zip([self], self.element, |[x]| formula(x))
    }

    pub fn with(
        &self,
        other: &Self,
        formula: impl FnOnce(Term<'g>, Term<'g>) -> Term<'g>,
    ) -> Tried<Self> {
        self.require_like(other)?;
        zip([self, other], self.element, |[x, y]| formula(x, y))
    }

    /// Reals of any width are alike, since a program's arithmetic has one precision.
    pub fn require_like(&self, other: &Self) -> Tried<()> {
        let element = self.element;
        let other = other.element;
        require!(
            element == other || element.is_real() && other.is_real(),
            "cannot combine {element} with {other}"
        );
        Ok(())
    }

    /// A sum or a maximum. The axes stay, with length 1.
    pub fn reduced(&self, function: Reduction, axes: &[usize]) -> Tried<Self> {
        let graph = self.graph;
        let mut value = self.spelled_out(axes)?;
        let mut places: Vec<usize> = axes.iter().map(|&axis| self.place(axis)).collect();
        places.sort_unstable();
        for run in places.chunk_by(|a, b| a + 1 == *b).rev() {
            let axis = run[0];
            let mut shape = graph.shape(value);
            let length = shape[axis..][..run.len()].iter().product();
            if length > 1 {
                let merged = [&shape[..axis], &[length], &shape[axis + run.len()..]].concat();
                let of = graph.reshape(value, &merged)?;
                shape[axis..][..run.len()].fill(1);
                value = graph.reshape(graph.push(Op::Reduce { function, of, axis })?, &shape)?;
            }
        }
        Ok(self.changed(value, axes))
    }
}

/// A formula of several tensors, broadcast together. It is laid out as the largest that is not known,
/// and among equals as the latest, whose stage it can join.
pub fn zip<'g, const N: usize>(
    operands: [&Tensor<'g>; N],
    element: Element,
    formula: impl FnOnce([Term<'g>; N]) -> Term<'g>,
) -> Tried<Tensor<'g>> {
    let graph = operands[0].graph;
    let shape = operands.iter().try_fold(Vec::new(), |all, one| common_shape(&all, &one.shape))?;
    if shape.contains(&0) {
        return Ok(Tensor::empty(graph, element, &shape));
    }
    let lifted = operands.iter().map(|one| one.lifted(shape.len())).collect::<Tried<Vec<_>>>()?;
    let weight =
        |one: &&Tensor<'g>| (!one.is_known(), one.held.map(|value| (graph.count(value), value.0)));
    let order = lifted.iter().rev().max_by_key(weight).map_or(&[][..], Tensor::order).to_vec();
    let mut terms = [Term { graph, value: Value(0) }; N];
    for (term, one) in terms.iter_mut().zip(&lifted) {
        term.value = one.compact(&order)?;
        if one.is_known() {
            let stored_shape = graph.shape(term.value);
            let ones = stored_shape.iter().take_while(|&&extent| extent == 1).count();
            term.value = graph.reshape(term.value, &stored_shape[ones..])?;
        }
    }
    let result = formula(terms).value;
    graph.take_fault()?;
    let stored_shape = graph.shape(result);
    let held = graph
        .reshape(result, &[vec![1; shape.len() - stored_shape.len()], stored_shape].concat())?;
    Ok(Tensor { graph, element, shape, held: Some(held), order })
}
