//! Turns an array program into fused stages over reused buffers, and finds its batch axis.
//! All that it knows of a back end is its [`Target`].
//!
//! Internal to Overtake: nothing here is a stable interface.
#![doc(hidden)]

mod access;
mod attention;
mod buffers;
mod describe;
mod expr;
mod fuse;
mod halo;
mod im2col;
mod in_place;
pub mod key;
mod layout;
mod lower;
mod rows;
mod softmax;
mod stage;
mod target;
mod users;
mod waves;

pub use access::{Access, Axis, RowStarts};
pub use expr::{Expr, Step, Term};
pub use rows::RowWise;
pub use softmax::Softmax;
pub use stage::{
    Attention, Buffer, BufferId, Grouped, Grouping, Halo, Head, Im2col, Matrix, Place, Plan,
    Pooled, Product, Rank, Reduce, Scatter, Stage,
};
pub use target::{Target, TopK};
pub use waves::Wave;
