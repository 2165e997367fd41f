//! Telling a file's format, and finding its arrays.

mod faiss;
mod fvecs;
mod npy;
mod safetensors;
mod text;
mod xta;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use overtake_array::text::{bytes, count};
pub use text::{parse_text, split_text, write_text};
pub use xta::write_xta;

use crate::source::{Source, unreadable};
use crate::{Stored, free_bytes, require_room};

/// The bytes by which a format is told.
const MAGIC: u64 = 32;

pub struct ArrayFile(Contents);

enum Contents {
    /// An array that cannot be read is an error only for whoever asks for it. A file of one array
    /// gives it the empty name.
    Listed(BTreeMap<String, Result<Stored, String>>),
    Archive(zip::ZipArchive<Source>),
}

type Reader = fn(Source) -> Result<Contents, String>;

impl ArrayFile {
    /// Formats are told from their contents; `.fvecs` and `.txt` have no mark, and go by their names.
    pub fn open(path: &Path) -> Result<Self, String> {
        let file = File::open(path).map_err(unreadable)?;
        let mut start = Vec::new();
        (&file).take(MAGIC).read_to_end(&mut start).map_err(unreadable)?;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let reader = reader(&start, &extension)?;
        let metadata = file.metadata().map_err(unreadable)?;
        if metadata.is_file() {
            return reader(Source::file(file, metadata.len())).map(Self);
        }
        let room = free_bytes() / 4;
        if file.take(room).read_to_end(&mut start).map_err(unreadable)? as u64 == room {
            let room = bytes(room);
            return Err(format!("only {room} of memory is free for a pipe; save it to a file"));
        }
        reader(Source::memory(start)).map(Self)
    }

    pub fn from_bytes(bytes: &'static [u8]) -> Result<Self, String> {
        reader(bytes, "")?(Source::memory(bytes)).map(Self)
    }

    pub fn names(&self) -> Vec<String> {
        match &self.0 {
            Contents::Listed(arrays) => arrays.keys().cloned().collect(),
            Contents::Archive(archive) => {
                archive.file_names().map(|name| npy::member_name(name).to_owned()).collect()
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<Result<Stored, String>> {
        match &self.0 {
            Contents::Listed(arrays) => arrays.get(name).cloned(),
            Contents::Archive(archive) => {
                let member =
                    archive.file_names().find(|member| npy::member_name(member) == name)?;
                Some(npy::member(archive.clone(), member))
            }
        }
    }

    /// The file's array, whatever its name, if it has just one.
    pub fn only(&self) -> Option<Result<Stored, String>> {
        match &self.names()[..] {
            [name] => self.get(name),
            _ => None,
        }
    }
}

fn reader(start: &[u8], extension: &str) -> Result<Reader, String> {
    fn single(array: Stored) -> Contents {
        Contents::Listed([(String::new(), Ok(array))].into())
    }
    if start.starts_with(npy::MAGIC) {
        Ok(|source| npy::array(source).map(single))
    } else if start.starts_with(xta::MAGIC) {
        Ok(|source| xta::array(source).map(single))
    } else if start.starts_with(b"version https://git-lfs") {
        Err("it is a Git LFS pointer, and not the data; run `git lfs pull`".to_owned())
    } else if extension == "txt" {
        Ok(|source| {
            require_room(&[source.length() as usize], 5 * source.length())?;
            parse_text(&std::io::read_to_string(source).map_err(unreadable)?).map(single)
        })
    } else if extension == "fvecs" {
        Ok(|source| fvecs::array(source).map(single))
    } else if let [_, _, _, _, 0, 0, 0, 0, b'{', ..] = start {
        Ok(|source| safetensors::arrays(&source).map(Contents::Listed))
    } else if faiss::is_index(start) {
        Ok(|source| faiss::array(source).map(single))
    } else if start.starts_with(b"PK") {
        Ok(|source| zip::ZipArchive::new(source).map(Contents::Archive).map_err(npy::damaged))
    } else {
        Err("it is not a NumPy file, a safetensors file, a faiss index, an .xta, an .fvecs or a .txt; save it with numpy.save"
            .to_owned())
    }
}

/// Requires exactly the `needed` bytes of data.
fn require_length(has: u64, needed: u64) -> Result<(), String> {
    if has < needed {
        let has = count(has);
        let needed = count(needed);
        Err(format!(
            "it is cut short, with {has} of {needed} bytes of data; save or fetch it again"
        ))
    } else if has > needed {
        Err("it goes on after its array; save one array to a file, or use an .npz".to_owned())
    } else {
        Ok(())
    }
}
