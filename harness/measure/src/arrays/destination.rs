//! A user's file of outputs.

use std::io::{BufWriter, Write};
use std::path::Path;

use overtake_array::{Array, Picture, Port};
use overtake_files::{write_npy, write_npz, write_png, write_safetensors, write_text, write_xta};

use crate::Refusal;

/// A file of outputs, which replaces any earlier one only once it is whole.
pub struct Destination<'a> {
    path: &'a Path,
    draft: tempfile::NamedTempFile,
}

impl<'a> Destination<'a> {
    /// Fails now, before any work is done, if the folder cannot be written.
    pub fn new(path: &'a Path) -> Result<Self, Refusal> {
        let folder = path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let ordinary = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let draft = tempfile::Builder::new().permissions(ordinary).tempfile_in(folder);
        Ok(Self { path, draft: draft.map_err(|error| unwritable(path, error.kind()))? })
    }

    pub fn takes_picture(&self) -> bool {
        self.ends_in("png")
    }

    fn ends_in(&self, kind: &str) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(kind))
    }

    /// A path that ends in `.npz` gets every output by name, one in `.xta` or `.txt` the first in that
    /// format, and any other the first as `.npy`.
    pub fn write(self, ports: &[Port], outputs: &[Array]) -> Result<(), Refusal> {
        if self.ends_in("npz") {
            let named = ports.iter().map(|port| port.name.as_str()).zip(outputs);
            self.commit(|file| write_npz(file, named))
        } else if self.ends_in("xta") {
            self.commit(|file| write_xta(file, &outputs[0]))
        } else if self.ends_in("txt") {
            self.commit(|file| write_text(file, &outputs[0]))
        } else {
            self.commit(|file| write_npy(file, &outputs[0]))
        }
    }

    /// All of them by name: as `.npz` if the path ends so, and otherwise as safetensors.
    pub fn write_named(self, ports: &[Port], arrays: &[Array]) -> Result<(), Refusal> {
        if self.ends_in("npz") {
            return self.write(ports, arrays);
        }
        let named = ports.iter().map(|port| port.name.as_str()).zip(arrays);
        self.commit(|file| write_safetensors(file, named))
    }

    pub fn draw(self, picture: &Picture) -> Result<(), Refusal> {
        self.commit(|file| write_png(file, picture))
    }

    fn commit(
        self,
        contents: impl FnOnce(&mut BufWriter<&std::fs::File>) -> std::io::Result<()>,
    ) -> Result<(), Refusal> {
        let Self { path, draft } = self;
        let write = || {
            let mut file = BufWriter::new(draft.as_file());
            contents(&mut file)?;
            file.flush()
        };
        write().map_err(|error| unwritable(path, error))?;
        draft.persist(path).map(drop).map_err(|error| unwritable(path, error.error))
    }
}

fn unwritable(path: &Path, error: impl std::fmt::Display) -> Refusal {
    Refusal(format!("--output {}: cannot write it ({error}); choose another path", path.display()))
}
