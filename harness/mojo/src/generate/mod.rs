//! Writes a plan's stages as Mojo. Each is a struct that holds its buffers and its expressions, and a
//! kernel that hands that struct to a template from `templates/`.

mod expression;
mod kernel;
mod library;
mod product;
mod stage;

pub use kernel::{Kernel, Launch};
pub(crate) use kernel::{THREADS, utility};
pub(crate) use library::RUNTIME_SOURCE;
pub use library::library_source;
pub use product::TILE_COUNT;
pub(crate) use stage::launches;
