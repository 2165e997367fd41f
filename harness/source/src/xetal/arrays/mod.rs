//! Arrays, each known to the host, or computed by a device, or both.

mod arithmetic;
mod device;
mod emit;
mod graph;
mod hoist;
mod host;
mod known;
mod movement;
mod print;
mod scalar;
mod traced;

pub(super) use emit::Lowered;
pub(super) use graph::Cut;
use graph::Graph;
pub(super) use known::{Cell, Known};
pub(super) use movement::evenly_spaced;
use overtake_array::DType;
use overtake_array::ir::{Op, Role};
pub(super) use print::{layout, real};
pub(super) use scalar::{Dyad, Monad};
use traced::Traced;

use super::fault::{Kind, Origin, Tried, require};
use super::limits::{self, Budget, SCRIPT_OPERATIONS};
use super::syntax::tree::{Name, Number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    /// Made of whole literals alone. It is an Int, until it meets a Float.
    Literal,
    /// Truth values too.
    Int,
    Float,
    Char,
    /// Each item is the number of a box, whose contents the world keeps.
    Box,
}

impl Type {
    fn dtype(self) -> DType {
        if self == Self::Float { DType::Float } else { DType::Int }
    }

    pub fn is_whole(self) -> bool {
        matches!(self, Self::Literal | Self::Int)
    }

    pub fn is_number(self) -> bool {
        self.is_whole() || self == Self::Float
    }
}

/// An empty array is always known.
#[derive(Clone)]
pub(super) struct Array {
    pub kind: Type,
    pub shape: Vec<usize>,
    known: Option<Known>,
    traced: Option<Traced>,
}

impl Array {
    pub fn new(kind: Type, known: Known) -> Self {
        Self { kind, shape: known.shape().to_vec(), known: Some(known), traced: None }
    }

    pub fn single(kind: Type, cell: Cell) -> Self {
        Self::new(kind, Known::new(&[], vec![cell]))
    }

    pub fn vector(kind: Type, cells: Vec<Cell>) -> Self {
        Self::new(kind, Known::new(&[cells.len()], cells))
    }

    pub fn text(text: &str) -> Self {
        Self::vector(Type::Char, text.chars().map(Cell::from).collect())
    }

    pub fn numbers(numbers: &[Number]) -> Self {
        let float = numbers.iter().any(|number| matches!(number, Number::Real(_)));
        let cells = numbers.iter().map(|number| match *number {
            Number::Whole(n) if !float => n as Cell,
            _ => number.real().to_bits(),
        });
        let shape = if numbers.len() == 1 { vec![] } else { vec![numbers.len()] };
        Self::new(
            if float { Type::Float } else { Type::Literal },
            Known::new(&shape, cells.collect()),
        )
    }

    /// Takes over an engine's or a file's array.
    pub fn stored(array: &overtake_array::Array) -> Self {
        let dtype = array.dtype();
        let count = array.shape().iter().product();
        let (kind, cells) = match dtype {
            DType::Int => (Type::Int, bytemuck::cast_slice(array.bytes()).to_vec()),
            _ => (
                Type::Float,
                (0..count).map(|at| dtype.read(array.bytes(), at).to_bits()).collect(),
            ),
        };
        Self::new(kind, Known::new(array.shape(), cells))
    }

    /// The other way, with Floats in f64.
    pub fn to_stored(&self) -> Tried<overtake_array::Array> {
        require!(self.kind.is_number() && self.count() > 0, "it should be numbers, and is {self}");
        limits::require_holdable(&self.shape)?;
        let cells: Vec<Cell> = self.on_host()?.cells().collect();
        let dtype = if self.kind == Type::Float { DType::Double } else { DType::Int };
        Ok(overtake_array::Array::from_bytes(dtype, &self.shape, bytemuck::cast_slice(&cells)))
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn known(&self) -> Option<&Known> {
        self.known.as_ref()
    }

    /// For a function that only the host has.
    pub fn on_host(&self) -> Tried<&Known> {
        self.known().ok_or_else(device::outside)
    }

    pub fn is_traced(&self) -> bool {
        self.traced.is_some()
    }

    /// What residents that are made of it are called.
    pub fn named(mut self, name: Option<Name>) -> Self {
        self.known.iter_mut().for_each(|known| known.name.clone_from(&name));
        self
    }

    /// With whole literals made Ints.
    pub fn settled(&self) -> Self {
        Self {
            kind: if self.kind == Type::Literal { Type::Int } else { self.kind },
            ..self.clone()
        }
    }
}

impl std::fmt::Display for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.kind.is_whole() { Type::Int } else { self.kind };
        match &self.shape[..] {
            [] => write!(f, "a single {kind:?}"),
            shape => write!(f, "{kind:?} of shape {}", spaced(shape)),
        }
    }
}

pub(super) fn spaced(numbers: &[impl ToString]) -> String {
    numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// Does each operation where it belongs: on the host if its operands are known, and else on a device.
pub(super) struct Operations {
    graph: Graph,
    pub budget: Budget,
    /// Whether a device also gets what the host knows, as it does when it runs a script.
    pub both: bool,
    /// The inputs that pick a table's rows.
    pub indices: Vec<Indices>,
}

pub(super) struct Indices {
    pub input: String,
    /// Whether all of the input does, and not only a slice of it.
    pub all: bool,
    pub rows: usize,
    pub origin: Origin,
}

impl Operations {
    pub fn new(budget: Budget) -> Self {
        Self { graph: Graph::new(), budget, both: false, indices: Vec::new() }
    }

    pub fn origin(&mut self) -> &mut Origin {
        &mut self.graph.origin
    }

    pub fn input(&mut self, name: &str, kind: Type, shape: &[usize]) -> Tried<Array> {
        limits::require_shape(shape)?;
        let name = name.to_owned();
        let shape = shape.to_vec();
        let input =
            Op::Input { name, role: Role::Fresh, dtype: kind.dtype(), shape: shape.clone() };
        let value = self.graph.push(input)?;
        Ok(Array { kind, shape, known: None, traced: Some(Traced::whole(&self.graph, value)) })
    }

    /// An array that a device keeps between calls, and that starts as `first`.
    pub fn state(&mut self, name: &str, first: &Array) -> Tried<Array> {
        let is_sound = first.kind.is_number() && first.count() > 0;
        require!(is_sound, "it should be numbers, and is {first}");
        limits::require_holdable(&first.shape)?;
        let mut known = first.on_host()?.clone();
        known.name = Some(name.into());
        let value = self.graph.state(known, first.kind.dtype())?;
        let traced = Some(Traced::whole(&self.graph, value));
        Ok(Array { known: None, traced, ..first.settled() })
    }

    /// Notes that X_eTaL would compute this array so many times.
    pub fn note_repeats(&mut self, array: &Array, times: usize) {
        if let Some(traced) = array.traced.as_ref().filter(|_| times > 1) {
            self.graph.note_repeats(traced.base, times);
        }
    }

    /// Numbers that say how to arrange an array, and so must be known before any input is.
    pub fn counts(&mut self, array: &Array, what: &str) -> Tried<Vec<i64>> {
        require!(array.kind.is_whole(), "{what} must be Int, not {array}");
        let reason = || format!("{what} depends on an input, which is outside the device's subset");
        let known = array.known().ok_or_else(|| Kind::Outside.because(reason()))?;
        Ok(known.read(&mut self.budget)?.iter().map(|&cell| cell as i64).collect())
    }

    pub fn count(&mut self, array: &Array, what: &str) -> Tried<i64> {
        require!(
            array.count() == 1 && array.shape.len() < 2,
            "{what} must be one number, not {array}"
        );
        Ok(self.counts(array, what)?[0])
    }

    fn traced(&mut self, array: &Array) -> Tried<Traced> {
        match (&array.traced, &array.known) {
            _ if array.kind == Type::Box => Err(device::outside()),
            (Some(traced), _) => Ok(traced.clone()),
            (_, Some(known)) if array.count() > 0 => {
                Traced::of(&mut self.graph, known, array.kind.dtype())
            }
            _ => Err(Kind::Outside.because("a device takes no empty array")),
        }
    }

    fn make(
        &mut self,
        kind: Type,
        shape: &[usize],
        operands: &[&Array],
        host: impl FnOnce(&mut Budget, &[&Known]) -> Tried<Known>,
        device: impl FnOnce(&mut Graph, &[Traced]) -> Tried<Traced>,
    ) -> Tried<Array> {
        limits::require_shape(shape)?;
        if shape.contains(&0) {
            return Ok(Array::new(kind, Known::new(shape, Vec::new())));
        }
        let known: Option<Vec<&Known>> = operands.iter().map(|operand| operand.known()).collect();
        let known = known.map(|known| host(&mut self.budget, &known)).transpose()?;
        let suits = |shape: &[usize]| limits::require_holdable(shape).is_ok();
        let suited =
            suits(shape) && operands.iter().all(|of| of.kind.is_number() && suits(&of.shape));
        let mut result = Array { kind, shape: shape.to_vec(), known, traced: None };
        if result.known.is_none() || self.both && suited && self.graph.len() < SCRIPT_OPERATIONS {
            let operands = operands.iter().map(|operand| self.traced(operand));
            let traced = operands.collect::<Tried<Vec<_>>>();
            let traced = traced.and_then(|operands| device(&mut self.graph, &operands));
            result.traced = if result.known.is_some() { traced.ok() } else { Some(traced?) };
        }
        Ok(result)
    }
}
