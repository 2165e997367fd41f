//! Types, scalar extension, folds and products.

use overtake_array::ir::Op;

use super::traced::Traced;
use super::{Array, Dyad, Known, Monad, Operations, Type, device, host, scalar};
use crate::xetal::fault::{Kind, Tried, require};

/// Up to here, a power is a few multiplications.
const LARGEST_EXPONENT: f64 = 1e6;

impl Array {
    /// Both in one shape: a single value extends to the other's.
    pub fn paired(left: &Self, right: &Self) -> Tried<[Self; 2]> {
        Ok(match (&left.shape[..], &right.shape[..]) {
            ([], shape) => [left.spread(shape, &[])?, right.clone()],
            (shape, []) => [left.clone(), right.spread(shape, &[])?],
            (a, b) => {
                require!(a == b, "the shapes differ: the left is {left}, and the right is {right}");
                [left.clone(), right.clone()]
            }
        })
    }

    /// Its one value, if it has no other.
    fn uniform(&self) -> Option<f64> {
        let cell = self.known()?.uniform()?;
        Some(if self.kind == Type::Float { f64::from_bits(cell) } else { cell as i64 as f64 })
    }
}

impl Operations {
    pub fn float(&mut self, of: &Array) -> Tried<Array> {
        if of.kind == Type::Literal && !of.is_traced() {
            let both = std::mem::replace(&mut self.both, false);
            let converted = self.monad(Monad::Float, of);
            self.both = both;
            return converted;
        }
        self.monad(Monad::Float, of)
    }

    /// Whole literals take the type of the others, which must agree.
    pub fn of_one_type(&mut self, arrays: &[Array]) -> Tried<Vec<Array>> {
        let first = arrays.iter().position(|array| array.kind != Type::Literal).unwrap_or(0);
        let kind = arrays[first].kind;
        let each = arrays.iter().enumerate().map(|(at, array)| match (array.kind, kind) {
            _ if array.kind == kind => Ok(array.clone()),
            (Type::Literal, Type::Int) => Ok(array.settled()),
            (Type::Literal, Type::Float) => self.float(array),
            _ => {
                let left = &arrays[at.min(first)];
                let right = &arrays[at.max(first)];
                let numbers = left.kind.is_number() && right.kind.is_number();
                let hint = if numbers { "; f_loat converts an Int" } else { "" };
                let sides = format!("the left is {left}, and the right is {right}");
                Err(Kind::Error.because(format!("the types differ: {sides}{hint}")))
            }
        });
        each.collect()
    }

    pub fn monad(&mut self, function: Monad, of: &Array) -> Tried<Array> {
        require!(of.kind.is_number(), "it takes numbers, not {of}");
        let float = of.kind == Type::Float;
        let kind = match function {
            Monad::Negate | Monad::Abs => of.kind,
            Monad::Floor | Monad::Ceiling if !float => return Ok(of.settled()),
            Monad::Floor | Monad::Ceiling => Type::Int,
            Monad::Not => {
                require!(!float, "it takes truth values, not {of}");
                Type::Int
            }
            Monad::Float if float => return Ok(of.clone()),
            Monad::Float => Type::Float,
            _ if float => Type::Float,
            _ => return self.float(of).and_then(|of| self.monad(function, &of)),
        };
        self.make(
            kind,
            &of.shape,
            &[of],
            |budget, known| host::zip(budget, [known[0]; 2], |cell, _| function.of(float, cell)),
            |graph, traced| Traced::zip(graph, traced, |g, of| device::monad(g, function, of[0])),
        )
    }

    /// The operands as `function` takes them, and the type of its result.
    fn typed(&mut self, function: Dyad, left: &Array, right: &Array) -> Tried<([Array; 2], Type)> {
        let sides = || format!("the left is {left}, and the right is {right}");
        let kinds = [left.kind, right.kind];
        let whole = matches!(function, Dyad::Quotient | Dyad::Remainder | Dyad::And | Dyad::Or);
        require!(!whole || kinds.into_iter().all(Type::is_whole), "it takes Ints: {}", sides());
        require!(
            kinds.iter().all(|kind| kind.is_number() || function.compares() && *kind == Type::Char),
            "it takes numbers: {}",
            sides()
        );
        let mut pair = [left.clone(), right.clone()];
        if function != Dyad::Power || !kinds.contains(&Type::Float) {
            self.of_one_type(&pair)?.swap_with_slice(&mut pair);
        }
        if function == Dyad::Divide || function == Dyad::Power && kinds.contains(&Type::Float) {
            pair = [self.float(&pair[0])?, self.float(&pair[1])?];
        }
        let kind = if whole || function.compares() { Type::Int } else { pair[0].kind };
        Ok((pair, kind))
    }

    pub fn dyad(&mut self, function: Dyad, left: &Array, right: &Array) -> Tried<Array> {
        let ([left, right], kind) = self.typed(function, left, right)?;
        let [left, right] = Array::paired(&left, &right)?;
        let float = left.kind == Type::Float;
        let host = |budget: &mut _, known: &[&Known]| {
            host::zip(budget, [known[0], known[1]], |a, b| function.of(float, a, b))
        };
        let exponent = right.uniform().filter(|_| function == Dyad::Power);
        let halves = exponent.filter(|y| (2.0 * y).fract() == 0.0 && y.abs() <= LARGEST_EXPONENT);
        let by_logarithm =
            float && (exponent.is_some_and(|y| y.fract() != 0.0) || left.uniform() > Some(0.0));
        self.make(kind, &left.shape, &[&left, &right], host, |graph, traced| match halves {
            Some(0.0) => {
                let one = graph.constant(1, traced[0].base)?;
                Ok(Traced::whole(graph, one).view(&vec![None; left.shape.len()], &left.shape))
            }
            Some(y) if float || y > 0.0 => {
                Traced::zip(graph, &traced[..1], |g, of| device::power(g, of[0], (2.0 * y) as i64))
            }
            _ if function == Dyad::Power && !by_logarithm => Err(Kind::Outside.because(
                "on a device it needs one known exponent, or one known and positive Float base",
            )),
            _ => Traced::zip(graph, traced, |g, of| device::dyad(g, function, of[0], of[1])),
        })
    }

    /// `then` where `mask` is 1, and elsewhere `otherwise`. All have one shape.
    pub fn choose(&mut self, mask: &Array, then: &Array, otherwise: &Array) -> Tried<Array> {
        let both = self.of_one_type(&[then.clone(), otherwise.clone()])?;
        let operands = [self.traced(mask)?, self.traced(&both[0])?, self.traced(&both[1])?];
        let traced = Traced::zip(&mut self.graph, &operands, |graph, of| {
            graph.push(Op::Select { mask: of[0], then: of[1], otherwise: of[2] })
        })?;
        Ok(Array {
            kind: both[0].kind,
            shape: mask.shape.clone(),
            known: None,
            traced: Some(traced),
        })
    }

    /// Whether a single Int is true, if that is known.
    pub fn truth(&mut self, of: &Array) -> Tried<Option<bool>> {
        require!(of.kind.is_whole() && of.count() == 1, "a condition is one truth value, not {of}");
        let cell = of.known().and_then(Known::uniform).map(scalar::truth).transpose();
        Ok(cell.map_err(|problem| Kind::Error.because(problem))?.map(|cell| cell == 1))
    }

    /// Along the first axis, which is not empty, by an associative function.
    pub fn fold(&mut self, function: Dyad, of: &Array) -> Tried<Array> {
        let kind = self.typed(function, of, of)?.1;
        let float = of.kind == Type::Float;
        self.make(
            kind,
            &of.shape[1..],
            &[of],
            |budget, known| host::fold(budget, function, float, known[0]),
            |graph, traced| {
                traced[0].reduced(graph, |g, of, axis| device::fold(g, function, of, axis))
            },
        )
    }

    /// Each running fold along the first axis, which is not empty, by an associative function.
    pub fn scan(&mut self, function: Dyad, of: &Array) -> Tried<Array> {
        let kind = self.typed(function, of, of)?.1;
        let float = of.kind == Type::Float;
        self.make(
            kind,
            &of.shape,
            &[of],
            |budget, known| host::scan(budget, function, float, known[0]),
            |graph, traced| {
                traced[0].along_first(graph, |g, of, axis| device::scan(g, function, of, axis))
            },
        )
    }

    /// The sums of products along the last axis of `left` and the first of `right`, which are equal
    /// and not empty.
    pub fn product(&mut self, left: &Array, right: &Array) -> Tried<Array> {
        let ([left, right], kind) = self.typed(Dyad::Multiply, left, right)?;
        let k = right.shape[0];
        let rows = &left.shape[..left.shape.len() - 1];
        let columns = &right.shape[1..];
        let m = left.count() / k;
        let n = right.count() / k;
        let a = if rows.is_empty() { left.spread(&[1], &[])? } else { left.clone() };
        let b = self.reshape(&right, &[k, n])?;
        let shape = [&a.shape[..a.shape.len() - 1], &[n]].concat();
        let host = |budget: &mut _, known: &[&Known]| {
            let flat = known[0].reshape(&[m, k], budget)?;
            host::product(budget, kind == Type::Float, &flat, known[1])?.reshape(&shape, budget)
        };
        let product = self.make(kind, &shape, &[&a, &b], host, |graph, traced| {
            if kind == Type::Float {
                let left = traced[0].value(graph)?;
                let right = traced[1].value(graph)?;
                return graph
                    .push(Op::Matmul { left, right })
                    .map(|value| Traced::whole(graph, value));
            }
            // An array program multiplies only Floats as matrices.
            let last = shape.len() - 1;
            let terms = [&a.shape[..], &[n]].concat();
            let of_left: Vec<_> = (0..=last).map(Some).chain([None]).collect();
            let of_right: Vec<_> = (0..last).map(|_| None).chain([Some(0), Some(1)]).collect();
            let pair = [traced[0].view(&of_left, &terms), traced[1].view(&of_right, &terms)];
            let all =
                Traced::zip(graph, &pair, |g, of| device::dyad(g, Dyad::Multiply, of[0], of[1]))?;
            let order: Vec<_> =
                [last].into_iter().chain(0..last).chain([last + 1]).map(Some).collect();
            let all = all.view(&order, &[&[k], &shape[..]].concat());
            all.reduced(graph, |g, of, axis| device::fold(g, Dyad::Add, of, axis))
        })?;
        self.reshape(&product, &[rows, columns].concat())
    }
}
