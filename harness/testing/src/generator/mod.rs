//! Seeded random programs at awkward sizes.

mod indexed;
mod rows;

use overtake_array::DType::{Float, Int};
use overtake_array::{Builder, DType, Program, ProgramError, SplitMix64, Value};

type Made = Result<Option<Known>, ProgramError>;

const EXTENTS: [usize; 12] = [1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 65, 130];
const BATCHES: [usize; 9] = [1, 2, 3, 7, 31, 64, 129, 1025, 1031];

/// A value, and what is known of its elements.
#[derive(Clone, Copy)]
struct Known {
    value: Value,
    /// Every engine holds the very same numbers, so a comparison or a floor cannot differ.
    exact: bool,
}

struct Generator {
    b: Builder,
    random: SplitMix64,
    pool: Vec<Known>,
    names: usize,
    most_elements: usize,
    /// The first axis that may be touched: 1 keeps the program row-wise.
    free_axis: usize,
}

/// No value has more than about `most_elements`.
pub fn program(seed: u64, most_elements: usize) -> Result<Program, ProgramError> {
    let mut g = Generator {
        b: Builder::new(),
        random: SplitMix64::new(seed),
        pool: Vec::new(),
        names: 0,
        most_elements,
        free_axis: usize::from(seed.is_multiple_of(2)),
    };
    let shape = loop {
        let mut shape = vec![BATCHES[g.random.below(BATCHES.len())]];
        shape.extend((0..1 + g.random.below(3)).map(|_| g.extent()));
        // Now and then a row is longer than a work-group, and than a strip.
        if g.random.below(5) == 0 {
            shape = vec![BATCHES[g.random.below(4)], [513, 1025, 1031][g.random.below(3)]];
        }
        if g.fits(&shape) {
            break shape;
        }
    };
    for (name, dtype) in [("ids", Int), ("x", Float)] {
        let value = g.b.fresh(name, dtype, &shape)?;
        g.pool.push(Known { value, exact: true });
    }
    let length = 6 + g.random.below(10);
    while g.pool.len() < length {
        let made = g.step()?;
        g.pool.extend(made);
    }
    let last = g.pool[g.pool.len() - 1];
    if seed % 6 == 1 {
        let dtype = g.b.dtype(last.value);
        let shape = g.shape(last);
        let state = g.b.state("state", dtype, &shape)?;
        let next = g.b.add(state, last.value)?;
        g.b.update(state, next)?;
        g.b.output("before", state)?;
    }
    if seed % 12 == 3 {
        g.scatter_into_state(last)?;
    }
    g.b.output("last", last.value)?;
    let other = g.pick();
    g.b.output("other", other.value)?;
    g.b.finish()
}

impl Generator {
    fn step(&mut self) -> Made {
        let x = self.pick();
        match self.random.below(20) {
            0..3 => self.unary(x),
            3..6 => self.binary(x),
            6 => self.select(x),
            7..9 => self.view(x),
            9..11 => self.product(x),
            11 => self.reduce(x),
            12 => self.join(x),
            13 => self.gather(x),
            14..16 => self.row_wise(x),
            16 => self.top_k(x),
            17..19 => self.scatter(x),
            _ => self.gather_matmul(x),
        }
    }

    fn unary(&mut self, Known { value: x, exact }: Known) -> Made {
        let b = &mut self.b;
        let choice = self.random.below(9);
        let (value, exact) = match (b.dtype(x), choice) {
            (_, 0) => (b.neg(x)?, exact),
            (_, 1) => (b.abs(x)?, exact),
            (Int, _) => {
                let bound = b.int(5)?;
                let small = b.modulo(x, bound)?;
                (b.to_float(small)?, true)
            }
            (_, 2) if exact => (b.floor(x)?, true),
            (_, 3) if exact => {
                let eight = b.float(8.0)?;
                let scaled = b.mul(x, eight)?;
                (b.to_int(scaled)?, true)
            }
            (_, 4) => match self.random.below(4) {
                0 => (b.sin(x)?, false),
                1 => (b.cos(x)?, false),
                2 => (b.atan(x)?, false),
                _ => (b.sigmoid(x)?, false),
            },
            (_, 5) => {
                let bounded = b.tanh(x)?;
                (b.exp(bounded)?, false)
            }
            (_, 6 | 7) => {
                let positive = self.at_least_two(x)?;
                (if choice == 6 { self.b.log(positive)? } else { self.b.sqrt(positive)? }, false)
            }
            (_, 2) => (b.erf(x)?, false),
            _ => (b.tanh(x)?, false),
        };
        Ok(Some(Known { value, exact }))
    }

    fn binary(&mut self, x: Known) -> Made {
        let dtype = self.b.dtype(x.value);
        let y = self.partner(x, dtype)?;
        let (x, y) = if self.random.below(2) == 0 { (x, y) } else { (y, x) };
        let exact = x.exact && y.exact;
        let whole = dtype == Int;
        let a = x.value;
        let c = y.value;
        let (value, exact) = match self.random.below(10) {
            0 => (self.b.sub(a, c)?, whole),
            1 => (self.b.mul(a, c)?, whole),
            2 if whole => (self.b.div(a, c)?, true),
            2 => {
                let divisor = self.at_least_two(c)?;
                (self.b.div(a, divisor)?, false)
            }
            3 if whole => (self.b.modulo(a, c)?, true),
            4 => (self.b.max(a, c)?, exact),
            5 => (self.b.min(a, c)?, exact),
            6 if exact => (self.b.less(a, c)?, true),
            7 if exact => (self.b.less_equal(a, c)?, true),
            8 if exact => (self.b.equal(a, c)?, true),
            _ => (self.b.add(a, c)?, whole),
        };
        Ok(Some(Known { value, exact }))
    }

    fn select(&mut self, x: Known) -> Made {
        let mask_type = [Float, Int][self.random.below(2)];
        let a = self.partner(x, mask_type)?;
        let c = self.partner(x, mask_type)?;
        let y = self.partner(x, self.b.dtype(x.value))?;
        if !(a.exact && c.exact) {
            return Ok(None);
        }
        let mask = self.b.less(a.value, c.value)?;
        Ok(Some(Known { value: self.b.select(mask, x.value, y.value)?, exact: x.exact && y.exact }))
    }

    fn view(&mut self, x: Known) -> Made {
        let mut shape = self.shape(x);
        let axis = self.axis(x);
        let extent = shape[axis];
        let step = 1 + self.random.below(extent.min(3));
        let value = match self.random.below(5) {
            0 => {
                let mut axes: Vec<usize> = (0..shape.len()).collect();
                self.random.shuffle(&mut axes[self.free_axis..]);
                self.b.transpose(x.value, &axes)?
            }
            1 => self.b.slice(x.value, axis, self.random.below(extent)..extent, step)?,
            2 if shape.len() < 5 && self.fits(&[&shape[..], &[3]].concat()) => {
                self.b.windows(x.value, axis, extent.min(3), step)?
            }
            3 if extent == 1 && self.fits(&[&shape[..], &[5]].concat()) => {
                shape[axis] = 5;
                self.b.broadcast(x.value, &shape)?
            }
            _ => {
                let elements: usize = shape.drain(axis..).product();
                let factor = [7, 4, 3, 2, 1].into_iter().find(|&f| elements.is_multiple_of(f));
                shape.extend([elements / factor.unwrap_or(1), factor.unwrap_or(1)]);
                self.b.reshape(x.value, &shape)?
            }
        };
        Ok(Some(Known { value, ..x }))
    }

    fn product(&mut self, x: Known) -> Made {
        let shape = self.shape(x);
        let rank = shape.len();
        let n = self.extent();
        let m = shape[rank - 2];
        let k = shape[rank - 1];
        if self.b.dtype(x.value) == Int || !self.fits(&[&shape[..rank - 1], &[n]].concat()) {
            return Ok(None);
        }
        let by_itself =
            rank - 2 >= self.free_axis && self.fits(&[&shape[..rank - 1], &[m]].concat());
        let right = match self.random.below(4) {
            0 if by_itself => {
                let axes: Vec<usize> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
                self.b.transpose(x.value, &axes)?
            }
            1 => {
                let stored = self.resident(Float, &[n, k])?;
                self.b.transpose(stored, &[1, 0])?
            }
            2 => {
                let step = 1 + self.random.below(2);
                let stored = self.resident(Float, &[k, 2 * n + 1])?;
                self.b.slice(stored, 1, 1..1 + n * step, step)?
            }
            _ => self.resident(Float, &[k, n])?,
        };
        let product = self.b.matmul(x.value, right)?;
        let damping = self.b.float((k as f64).powf(-0.5))?;
        let damped = self.b.mul(product, damping)?;
        Ok(Some(Known { value: if k < 8 { product } else { damped }, exact: false }))
    }

    fn reduce(&mut self, x: Known) -> Made {
        let axis = self.axis(x);
        let (value, exact) = match self.random.below(3) {
            0 if x.exact => (self.b.argmax(x.value, axis)?, true),
            1 => (self.b.largest(x.value, axis)?, x.exact),
            _ => (self.b.sum(x.value, axis)?, self.b.dtype(x.value) == Int),
        };
        Ok(Some(Known { value, exact }))
    }

    fn join(&mut self, x: Known) -> Made {
        let shape = self.shape(x);
        let axis = self.axis(x);
        if !self.fits(&[&shape[..], &[2]].concat()) {
            return Ok(None);
        }
        let part = self.b.slice(x.value, axis, 0..1 + self.random.below(shape[axis]), 1)?;
        let part = self.b.abs(part)?;
        Ok(Some(Known { value: self.b.concat(&[part, x.value], axis)?, ..x }))
    }

    /// Something that broadcasts to the shape of `x`.
    fn partner(&mut self, x: Known, dtype: DType) -> Result<Known, ProgramError> {
        let shape = self.shape(x);
        let suits = |known: &&Known| {
            let other = self.b.shape(known.value);
            self.b.dtype(known.value) == dtype
                && other.len() == shape.len()
                && other.iter().zip(&shape).all(|(&a, &b)| a == b || a == 1)
        };
        let earlier: Vec<Known> = self.pool.iter().filter(suits).copied().collect();
        let value = match (self.random.below(6), dtype) {
            (0..3, _) if !earlier.is_empty() => {
                return Ok(earlier[self.random.below(earlier.len())]);
            }
            (3, Float) => self.b.float(0.375)?,
            (3, Int) => self.b.int(-3)?,
            (4, Int) => self.b.iota(shape[shape.len() - 1])?,
            _ => {
                let kept = shape[self.free_axis..].iter();
                let thinned: Vec<usize> =
                    kept.map(|&n| if self.random.below(3) == 0 { 1 } else { n }).collect();
                self.resident(dtype, &thinned)?
            }
        };
        Ok(Known { value, exact: true })
    }

    fn at_least_two(&mut self, x: Value) -> Result<Value, ProgramError> {
        let magnitude = self.b.abs(x)?;
        let two = self.b.float(2.0)?;
        self.b.add(magnitude, two)
    }

    fn resident(&mut self, dtype: DType, shape: &[usize]) -> Result<Value, ProgramError> {
        self.names += 1;
        self.b.resident(&format!("r{}", self.names), dtype, shape)
    }

    /// Usually the newest value, so that programs are deep.
    fn pick(&mut self) -> Known {
        let back = if self.random.below(4) == 0 { self.random.below(self.pool.len()) } else { 0 };
        self.pool[self.pool.len() - 1 - back]
    }

    fn axis(&mut self, x: Known) -> usize {
        self.free_axis + self.random.below(self.b.shape(x.value).len() - self.free_axis)
    }

    fn extent(&mut self) -> usize {
        EXTENTS[self.random.below(EXTENTS.len())]
    }

    fn shape(&self, x: Known) -> Vec<usize> {
        self.b.shape(x.value).to_vec()
    }

    fn fits(&self, shape: &[usize]) -> bool {
        shape.iter().product::<usize>() <= self.most_elements
    }
}
