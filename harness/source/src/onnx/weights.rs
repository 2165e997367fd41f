//! An array that a model stores, within its file or beside it. It is read only when it is needed.

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use overtake_array::{Array, DType, text};
use prost::bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::element::Element;
use super::{Tried, limits, proto};

/// Arrays up to this size are told apart by their contents, and larger ones by their names.
const SMALL_BYTES: usize = 1 << 10;

/// Exporters write "minus infinity" as -1e9 or as the lowest float. A narrower format gets its own.
const AS_GOOD_AS_INFINITE: f64 = 1e9;

#[derive(Clone)]
pub struct Weights {
    pub element: Element,
    pub shape: Vec<usize>,
    data: Data,
}

/// Little-endian items.
#[derive(Clone)]
enum Data {
    Within(Bytes),
    Beside { path: PathBuf, offset: u64 },
}

impl Weights {
    /// `model` is the path of the model's file.
    pub fn new(tensor: &proto::Tensor, model: &Path) -> Tried<Self> {
        let element = Element::from_code(tensor.element.into())?;
        let shape = limits::shape_of(&tensor.shape)?;
        let needed = shape.iter().product::<usize>() * element.bytes();
        if tensor.is_external {
            return Ok(Self { element, shape, data: beside(tensor, model, needed as u64)? });
        }
        let bytes =
            if tensor.raw.is_empty() { listed(tensor, element) } else { tensor.raw.clone() };
        require!(
            bytes.len() == needed,
            "it has {} bytes, and {element}{shape:?} takes {needed}",
            bytes.len()
        );
        Ok(Self { element, shape, data: Data::Within(bytes) })
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn digest(&self, name: &str) -> u64 {
        let Self { element, shape, data } = self;
        let stored = match data {
            Data::Within(bytes) if bytes.len() <= SMALL_BYTES => (None, xxh3_64(bytes)),
            _ => (Some(name), 0),
        };
        xxh3_64(format!("{element}{shape:?}{stored:?}").as_bytes())
    }

    /// `dtype` is of their kind.
    pub fn read(&self, dtype: DType) -> Tried<Array> {
        let size = self.element.bytes();
        let count = self.count();
        overtake_files::require_room(&self.shape, (size * count + dtype.bytes(count)) as u64)?;
        let bytes = match &self.data {
            Data::Within(bytes) => bytes.clone(),
            Data::Beside { path, offset } => {
                let mut bytes = vec![0; size * count];
                std::fs::File::open(path)
                    .and_then(|file| file.read_exact_at(&mut bytes, *offset))
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                bytes.into()
            }
        };
        let mut array = Array::zeros(dtype, &self.shape);
        match self.element {
            Element::Real(precision) if precision.stored() == dtype => {
                array.bytes_mut().copy_from_slice(&bytes)
            }
            Element::Real(precision) => {
                fill(&mut array, (0..count).map(|at| precision.stored().read(&bytes, at)))?;
            }
            whole => {
                let least = *whole.range().start();
                let unused = 64 - 8 * size;
                let cells = array.bytes_mut();
                for (at, item) in bytes.chunks(size).enumerate() {
                    let bits = item.iter().rfold(0, |bits, &byte| bits << 8 | i64::from(byte));
                    let n = match whole {
                        Element::Bool => i64::from(bits != 0),
                        _ if least < 0 => bits << unused >> unused,
                        _ => bits,
                    };
                    dtype.write_int(cells, at, n);
                }
            }
        }
        Ok(array)
    }
}

/// Rounds each number to the array's type.
pub fn fill(array: &mut Array, numbers: impl Iterator<Item = f64>) -> Tried<()> {
    let dtype = array.dtype();
    let bytes = array.bytes_mut();
    let mut outcome = Ok(());
    // A loop would ask for one number at a time, which is slow for a transposed array.
    numbers.enumerate().for_each(|(at, x)| match fitted(x, dtype) {
        Ok(x) => dtype.write(bytes, at, x),
        Err(problem) => outcome = Err(problem),
    });
    outcome
}

pub fn fitted(x: f64, dtype: DType) -> Tried<f64> {
    if !x.is_finite() || x.abs() <= dtype.largest() {
        return Ok(x);
    }
    let stands_for_infinity = x.abs() >= AS_GOOD_AS_INFINITE;
    require!(stands_for_infinity, "{x:e} does not fit {dtype}; use a wider --precision");
    Ok(dtype.largest().copysign(x))
}

fn listed(tensor: &proto::Tensor, element: Element) -> Bytes {
    let floats = tensor.floats.iter().map(|x| u64::from(x.to_bits()));
    let doubles = tensor.doubles.iter().map(|x| x.to_bits());
    let ints = tensor.int32s.iter().map(|&n| n.into()).chain(tensor.int64s.iter().copied());
    let all = floats.chain(doubles).chain(ints.map(i64::cast_unsigned));
    let all = all.chain(tensor.uint64s.iter().copied());
    all.flat_map(|bits| bits.to_le_bytes().into_iter().take(element.bytes())).collect()
}

pub fn is_lfs_pointer(start: &[u8]) -> bool {
    start.starts_with(b"version https://git-lfs")
}

pub const LFS_POINTER: &str = "is a Git LFS pointer, and not the file itself; run `git lfs pull`";

fn beside(tensor: &proto::Tensor, model: &Path, needed: u64) -> Tried<Data> {
    let entry = |key| tensor.external.iter().find(|e| e.key == key).map(|e| e.value.as_str());
    let number = |key| {
        let parsed = entry(key).map(|text| text.trim().parse::<u64>());
        parsed.transpose().map_err(|_| format!("the {key} of its external data is no number"))
    };
    let location = entry("location").ok_or("its external data has no location")?;
    let offset = number("offset")?.unwrap_or(0);
    let length = number("length")?;
    require!(
        length.is_none_or(|length| length == needed),
        "its external data has {} bytes, and its shape takes {needed}",
        length.unwrap_or(0)
    );
    let problem = |clause: &str| format!("its external data, {location:?}, {clause}");
    let path = within_folder(Path::new(location), model).map_err(|clause| problem(&clause))?;
    let mut start = Vec::new();
    let size = std::fs::File::open(&path)
        .and_then(|file| (&file).take(64).read_to_end(&mut start).and_then(|_| file.metadata()))
        .map_err(|error| problem(&format!("cannot be read: {error}")))?
        .len();
    require!(!is_lfs_pointer(&start), "{}", problem(LFS_POINTER));
    let end = offset.saturating_add(needed);
    let [size_text, end_text] = [size, end].map(text::count);
    require!(
        end <= size,
        "{}",
        problem(&format!("is truncated: it has {size_text} bytes, and needs {end_text}"))
    );
    Ok(Data::Beside { path, offset })
}

/// A link may also lead into the folder that the model's own link leads to, as in a hub's cache.
fn within_folder(location: &Path, model: &Path) -> Tried<PathBuf> {
    const LEAVES: &str = "leaves the model's folder; put the data beside the model";
    let depth = location.components().try_fold(0usize, |depth, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    });
    require!(depth.is_some(), "{LEAVES}");
    let folder = model.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let path = folder.join(location).canonicalize().map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => "is missing; copy it beside the model".to_owned(),
        _ => format!("cannot be read: {error}"),
    })?;
    let linked = model.canonicalize().ok().and_then(|file| Some(file.parent()?.to_owned()));
    let mut homes = folder.canonicalize().into_iter().chain(linked);
    require!(homes.any(|home| path.starts_with(home)), "{LEAVES}");
    require!(path.is_file(), "is not a file");
    Ok(path)
}
