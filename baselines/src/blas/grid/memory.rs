//! Lends each thread its share of the session's arrays.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use ndarray::{ArrayViewMut2, ShapeBuilder};
use overtake_array::{Array, DType, Precision};
use overtake_plan::{BufferId, Place, Plan};

use crate::vector::convert::Narrow;

/// An array that several threads may use at once, each writing its own cells.
pub(crate) struct Shared {
    /// Owns the bytes at `start`, and is not touched while that pointer is in use.
    _array: Array,
    start: *mut u8,
    bytes: usize,
}

// SAFETY: `Frame::new` makes its caller keep the threads' writes apart.
unsafe impl Sync for Shared {}
// SAFETY: the pointer only refers to the heap memory of `_array`, which moves with it.
unsafe impl Send for Shared {}

impl Shared {
    pub fn new(mut array: Array) -> Self {
        let bytes = array.bytes_mut();
        Self { start: bytes.as_mut_ptr(), bytes: bytes.len(), _array: array }
    }

    /// Its pages exist before the first call needs them.
    pub fn blank(dtype: DType, shape: &[usize]) -> Self {
        let mut array = Array::zeros(dtype, shape);
        std::hint::black_box(array.bytes_mut()).fill(0);
        Self::new(array)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: `_array` keeps these bytes alive, and `&mut self` excludes every frame.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }

    fn rows(&self, tile: Option<&Tile>) -> (*mut u8, usize) {
        let Some(Tile { rows, batch }) = tile else { return (self.start, self.bytes) };
        assert!(rows.start < rows.end && rows.end <= *batch);
        if rows.len() == *batch {
            return (self.start, self.bytes);
        }
        let row = self.bytes / batch;
        (self.start.wrapping_add(rows.start * row), rows.len() * row)
    }
}

/// Some rows of a batch.
pub(crate) struct Tile {
    pub rows: Range<usize>,
    pub batch: usize,
}

/// A session's named arrays.
pub(crate) struct Ports {
    pub fresh: Vec<Shared>,
    pub residents: Vec<Shared>,
    /// By resident, where a plan has a widened copy of it.
    pub widened: Vec<Option<Shared>>,
    pub outputs: Vec<Shared>,
}

/// A plan's buffers, for one tile.
pub(crate) struct Frame<'a> {
    plan: &'a Plan,
    ports: &'a Ports,
    /// By buffer; `None` for a port.
    scratch: &'a [Option<Shared>],
    tile: Option<Tile>,
}

impl<'a> Frame<'a> {
    /// `tile` selects rows of the fresh inputs and outputs; `None` is the whole call.
    ///
    /// # Safety
    /// Frames that live at the same time on the same `ports` must either have disjoint tiles, scratch
    /// of their own and plans that write no state; or run different parts of one stage.
    pub unsafe fn new(
        plan: &'a Plan,
        ports: &'a Ports,
        scratch: &'a [Option<Shared>],
        tile: Option<Tile>,
    ) -> Self {
        Self { plan, ports, scratch, tile }
    }

    pub fn precision(&self) -> Precision {
        self.plan.precision
    }

    /// One buffer to write, and the others to read.
    pub fn split(&mut self, target: BufferId) -> (Target<'_>, Reads<'_>) {
        let place = self.plan.buffers[target].place;
        assert!(!matches!(place, Place::Fresh(_) | Place::Resident(_)));
        let (start, bytes) = self.locate(target);
        let dtype = self.plan.buffers[target].dtype;
        (Target { dtype, start, bytes, frame: PhantomData }, Reads { frame: self, target })
    }

    fn locate(&self, buffer: BufferId) -> (*mut u8, usize) {
        match (self.plan.buffers[buffer].place, &self.scratch[buffer]) {
            (Place::Fresh(index), _) => self.ports.fresh[index].rows(self.tile.as_ref()),
            (Place::Output(index), _) => self.ports.outputs[index].rows(self.tile.as_ref()),
            (Place::Resident(i), _) if self.plan.buffers[buffer].is_widened => {
                self.ports.widened[i].as_ref().expect("it is bound").rows(None)
            }
            (Place::Resident(i) | Place::State(i), _) => self.ports.residents[i].rows(None),
            (Place::Scratch, scratch) => scratch.as_ref().expect("scratch is allocated").rows(None),
        }
    }
}

/// The buffer that a stage writes. A thread asks only for the cells of its own part.
pub(crate) struct Target<'a> {
    pub dtype: DType,
    start: *mut u8,
    bytes: usize,
    frame: PhantomData<&'a mut [u8]>,
}

impl Target<'_> {
    pub fn cells<T: Pod>(&mut self, first: usize, count: usize) -> &mut [T] {
        // SAFETY: the cells are inside the buffer, `Reads` refuses it, and no other part has them.
        unsafe { std::slice::from_raw_parts_mut(self.within(first, count), count) }
    }

    /// Contiguous rows, `apart` from each other.
    pub fn matrix<T: Pod>(
        &mut self,
        first: usize,
        rows: usize,
        columns: usize,
        apart: usize,
    ) -> ArrayViewMut2<'_, T> {
        assert!(rows > 0 && apart >= columns);
        let start = self.within(first, (rows - 1) * apart + columns);
        // SAFETY: as for `cells`, and the rows do not overlap.
        unsafe { ArrayViewMut2::from_shape_ptr((rows, columns).strides((apart, 1)), start) }
    }

    fn within<T>(&self, first: usize, count: usize) -> *mut T {
        let start = self.start.cast::<T>();
        assert!(start.is_aligned() && first + count <= self.bytes / size_of::<T>());
        start.wrapping_add(first)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Reads<'a> {
    frame: &'a Frame<'a>,
    target: BufferId,
}

impl<'a> Reads<'a> {
    /// The buffer, if its numbers are not stored as the session computes them.
    pub fn narrow(self, buffer: BufferId) -> Option<Narrow<'a>> {
        let dtype = self.frame.plan.buffers[buffer].dtype;
        self.is_narrow(buffer).then(|| Narrow { dtype, bytes: self.get(buffer) })
    }

    #[inline]
    pub fn is_narrow(self, buffer: BufferId) -> bool {
        let dtype = self.frame.plan.buffers[buffer].dtype;
        let wide = self.frame.precision().wide();
        dtype != DType::Int && dtype != wide
    }

    pub fn get<T: Pod>(self, buffer: BufferId) -> &'a [T] {
        assert_ne!(buffer, self.target);
        let (start, bytes) = self.frame.locate(buffer);
        // SAFETY: only the target is being written, here or on other threads.
        bytemuck::cast_slice(unsafe { std::slice::from_raw_parts(start, bytes) })
    }
}
