//! The CPU engines: [`Evaluator`], the reference; [`Ndarray`], the library baseline; and [`Blas`], the
//! tuned one.

mod blas;
mod evaluator;
mod indexed;
mod library;
mod narrow_weights;
mod ndarray_engine;
mod vector;

pub use blas::Blas;
#[doc(hidden)]
pub use blas::by_stages;
pub use evaluator::Evaluator;
#[doc(hidden)]
pub use evaluator::{Bounded, Reference, Rounding, Tensor, Trial, best_first, working_bytes};
pub use ndarray_engine::Ndarray;

/// The Python modules of the peers, each with its source, for a binary that has no checkout.
#[doc(hidden)]
pub const PEER_MODULES: [(&str, &str); 12] = [
    ("worker", include_str!("../peers/worker.py")),
    ("blocks", include_str!("../peers/blocks.py")),
    ("mlx_engine", include_str!("../peers/mlx_engine.py")),
    ("mlx_functions", include_str!("../peers/mlx_functions.py")),
    ("mlx_program", include_str!("../peers/mlx_program.py")),
    ("numpy_engine", include_str!("../peers/numpy_engine.py")),
    ("onnxruntime_engine", include_str!("../peers/onnxruntime_engine.py")),
    ("patterns", include_str!("../peers/patterns.py")),
    ("torch_functions", include_str!("../peers/torch_functions.py")),
    ("torch_program", include_str!("../peers/torch_program.py")),
    ("torch_windows", include_str!("../peers/torch_windows.py")),
    ("torch_engine", include_str!("../peers/torch_engine.py")),
];

/// Runs the first module that its arguments name and give, and lets it import the others.
#[doc(hidden)]
pub const PEER_LAUNCHER: &str = include_str!("../peers/launch.py");
