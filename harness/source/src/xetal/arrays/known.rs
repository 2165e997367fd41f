//! An array that the host knows. Ranges, spreads, transposes and slices are views, and take no memory.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64;

use crate::xetal::fault::Tried;
use crate::xetal::limits::Budget;

/// An item's bits: an `f64`'s, an `i64`'s, or a character's code.
pub(in crate::xetal) type Cell = u64;

#[derive(Default)]
struct Store {
    /// Without them, each cell is its own position.
    cells: Option<Vec<Cell>>,
    digest: OnceCell<u64>,
    largest: OnceCell<f64>,
}

#[derive(Clone)]
pub(in crate::xetal) struct Known {
    store: Rc<Store>,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
    /// The variable that it is a view of.
    pub name: Option<Rc<str>>,
}

impl Known {
    pub fn new(shape: &[usize], cells: Vec<Cell>) -> Self {
        debug_assert_eq!(cells.len(), shape.iter().product::<usize>());
        Self::dense(Rc::new(Store { cells: Some(cells), ..Store::default() }), 0, shape)
    }

    pub fn range(first: usize, length: usize) -> Self {
        Self::dense(Rc::default(), first, &[length])
    }

    fn dense(store: Rc<Store>, offset: usize, shape: &[usize]) -> Self {
        let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        Self { store, offset, shape: shape.to_vec(), strides, name: None }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Axis `i` is the old `axes[i]`. Nothing changes along the others.
    pub fn view(&self, axes: &[Option<usize>], shape: &[usize]) -> Self {
        let strides = axes.iter().map(|axis| axis.map_or(0, |axis| self.strides[axis])).collect();
        Self {
            store: self.store.clone(),
            offset: self.offset,
            shape: shape.to_vec(),
            strides,
            name: self.name.clone(),
        }
    }

    pub fn slice(&self, axis: usize, start: usize, length: usize, step: usize) -> Self {
        let mut slice = self.clone();
        slice.offset += start * self.strides[axis];
        slice.shape[axis] = length;
        slice.strides[axis] = step * self.strides[axis];
        slice
    }

    /// Replaces `axis` with two: which window, and the position within it.
    pub fn windows(&self, axis: usize, size: usize, step: usize) -> Self {
        let mut windows = self.slice(axis, 0, (self.shape[axis] - size) / step + 1, step);
        windows.shape.insert(axis + 1, size);
        windows.strides.insert(axis + 1, self.strides[axis]);
        windows
    }

    pub fn reshape(&self, shape: &[usize], budget: &mut Budget) -> Tried<Self> {
        let reshaped = if self.is_dense() {
            Self::dense(self.store.clone(), self.offset, shape)
        } else if self.varying().count() == 1 {
            self.view(&vec![None; shape.len()], shape)
        } else {
            Self::new(shape, self.read(budget)?.into_owned())
        };
        Ok(Self { name: self.name.clone(), ..reshaped })
    }

    pub fn varies_along(&self, axis: usize) -> bool {
        self.shape[axis] != 1 && (self.strides[axis] > 0 || self.shape[axis] == 0)
    }

    /// The same, with length 1 on each axis along which nothing changes.
    pub fn varying(&self) -> Self {
        self.narrowed(|axis| self.varies_along(axis))
    }

    pub fn narrowed(&self, keeps: impl Fn(usize) -> bool) -> Self {
        let shape =
            (0..self.shape.len()).map(|axis| if keeps(axis) { self.shape[axis] } else { 1 });
        Self { shape: shape.collect(), ..self.clone() }
    }

    /// Its one value, if it has no other.
    pub fn uniform(&self) -> Option<Cell> {
        (self.varying().count() == 1).then(|| self.at(self.offset))
    }

    fn is_dense(&self) -> bool {
        let after = |axis: usize| self.shape[axis + 1..].iter().product::<usize>();
        (0..self.shape.len()).all(|axis| self.shape[axis] == 1 || self.strides[axis] == after(axis))
    }

    fn at(&self, position: usize) -> Cell {
        self.store.cells.as_ref().map_or(position as Cell, |cells| cells[position])
    }

    /// Row by row. The caller answers for the work.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        let mut index = vec![0; self.shape.len()];
        let mut position = self.offset;
        (0..self.count()).map(move |_| {
            let cell = self.at(position);
            for axis in (0..index.len()).rev() {
                index[axis] += 1;
                position += self.strides[axis];
                if index[axis] < self.shape[axis] {
                    break;
                }
                index[axis] = 0;
                position -= self.shape[axis] * self.strides[axis];
            }
            cell
        })
    }

    pub fn read(&self, budget: &mut Budget) -> Tried<Cow<'_, [Cell]>> {
        match &self.store.cells {
            Some(cells) if self.is_dense() && self.count() > 0 => {
                budget.visit(self.count())?;
                Ok(Cow::Borrowed(&cells[self.offset..][..self.count()]))
            }
            _ => budget.hold(&self.shape).map(|()| Cow::Owned(self.cells().collect())),
        }
    }

    /// The same for the same view of the same store.
    pub fn identity(&self) -> impl std::fmt::Debug {
        (Rc::as_ptr(&self.store), self.offset, &self.shape, &self.strides)
    }

    /// The same only for the same contents.
    pub fn digest(&self) -> u64 {
        let cells = self.store.cells.as_deref().unwrap_or_default();
        let store = self.store.digest.get_or_init(|| xxh3_64(bytemuck::cast_slice(cells)));
        xxh3_64(format!("{:?}", (store, self.offset, &self.shape, &self.strides)).as_bytes())
    }

    /// The first of its Floats that is beyond this magnitude.
    pub fn beyond(&self, limit: f64) -> Option<f64> {
        let all = self.store.cells.iter().flatten().map(|&cell| f64::from_bits(cell).abs());
        let suspect = *self.store.largest.get_or_init(|| all.fold(0.0, f64::max)) > limit;
        suspect.then(|| self.cells().map(f64::from_bits).find(|x| x.abs() > limit)).flatten()
    }
}
