//! Turns an array program into fused stages over reused buffers, and finds its batch axis.
//! It knows no back end.
//!
//! Internal to Overtake: nothing here is a stable interface.
#![doc(hidden)]

mod access;
mod attention;
mod buffers;
mod describe;
mod expr;
mod fuse;
pub mod key;
mod layout;
mod lower;
mod rows;
mod stage;
mod state;
mod unfolding;
mod users;

pub use access::{Access, Axis, RowStarts};
pub use expr::{Expr, Step, Term};
pub use lower::Selection;
pub use rows::RowWise;
pub use stage::{
    Attention, Buffer, BufferId, Head, Matrix, Place, Plan, Product, Rank, Reduce, Search, Stage,
    Unfolding,
};
