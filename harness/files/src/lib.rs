//! Arrays in files: NumPy's `.npy` and `.npz`, safetensors, GGUF, `.xta`, `.fvecs`, IDX and text. Opening a binary
//! file reads only its headers. An error is a clause about the file, for the caller to put after its name.
//!
//! Internal to Overtake: nothing here is a stable interface.
#![doc(hidden)]

mod formats;
mod gguf;
mod idx;
mod memory;
mod number;
mod source;
mod stored;
mod tensor;
mod write;

pub use formats::{ArrayFile, parse_text, split_text, write_text, write_xta};
pub use gguf::Gguf;
pub use idx::Idx;
pub use memory::{free_bytes, require_room};
pub use stored::Stored;
pub use tensor::Tensor;
pub use write::{write_npy, write_npz, write_png, write_safetensors};
