//! Users' files of inputs and outputs, a row per item.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::path::Path;

use overtake_array::{Array, DType, Picture, Port, Program, text};
use overtake_files::{
    ArrayFile, Stored, write_npy, write_npz, write_png, write_safetensors, write_text, write_xta,
};

use crate::Refusal;
use crate::fresh::row_hash;

/// A file that repeats no more rows than this is refused for timing.
const HANDFUL: usize = 32;

/// A file's rows for each of a program's fresh inputs.
pub struct Inputs {
    arrays: Vec<Array>,
    /// By input: whether each call takes all of it.
    are_whole: Vec<bool>,
    rows: usize,
    /// How messages name the file.
    label: String,
}

impl Inputs {
    /// `ports` may be those of any batch size, and with `any_length`, of any length of row. Those
    /// that are named in `whole` have no rows.
    pub fn read(
        path: &Path,
        ports: &[Port],
        whole: &[String],
        any_length: bool,
    ) -> Result<Self, Refusal> {
        let label = format!("--inputs {}", path.display());
        let refuse = |problem: String| Refusal(format!("{label}: {problem}"));
        let file = ArrayFile::open(path).map_err(refuse)?;
        let arrays = ports.iter().map(|port| {
            // One array for one input needs no name: `savez` calls it arr_0.
            let only = || file.only().filter(|_| ports.len() == 1);
            let stored =
                file.get(&port.name).or_else(only).ok_or_else(|| match &file.names()[..] {
                    [only] if only.is_empty() => {
                        format!("this workload takes {}; save them in an .npz", names(ports))
                    }
                    held => format!(
                        "it holds {held:?}; save the arrays under the names {}",
                        names(ports)
                    ),
                })?;
            match whole.contains(&port.name) {
                true => stored?.read(port.dtype),
                false => rows(stored?, port, any_length)?.read(port.dtype),
            }
        });
        let arrays: Vec<Array> = arrays.collect::<Result<_, _>>().map_err(refuse)?;
        let are_whole: Vec<bool> = ports.iter().map(|port| whole.contains(&port.name)).collect();
        let cut = ports.iter().zip(&arrays).filter(|(port, _)| !whole.contains(&port.name));
        let (cut, mut rows): (Vec<Port>, Vec<usize>) =
            cut.map(|(port, array)| (port.clone(), array.shape()[0])).unzip();
        rows.extend(are_whole.first().filter(|_| cut.is_empty()).map(|_| 1));
        if rows.is_empty() || rows.iter().any(|&count| count != rows[0]) {
            return Err(refuse(format!(
                "{} need equally many rows, and have {rows:?}",
                names(&cut)
            )));
        }
        Ok(Self { arrays, are_whole, rows: rows[0], label })
    }

    /// Refuses rows of another shape than `program` takes, and ids that none of its tables has.
    pub fn require_fit(&self, program: &Program) -> Result<(), Refusal> {
        let refuse = |problem: String| Err(Refusal(format!("{}: {problem}", self.label)));
        for ((port, array), &is_whole) in
            program.fresh().iter().zip(&self.arrays).zip(&self.are_whole)
        {
            if is_whole && array.shape() != port.shape {
                let name = &port.name;
                let given_shape = array.shape();
                let wanted = &port.shape;
                return refuse(format!(
                    "its shape is {given_shape:?}, and {name} needs {wanted:?}"
                ));
            }
            if array.shape().get(1..) != port.shape.get(1..) {
                return refuse(misshapen(array.shape(), port));
            }
            let Some(bound) = program.id_bound(port.value).filter(|_| port.dtype == DType::Int)
            else {
                continue;
            };
            let ids = array.ints();
            if let Some(at) = ids.iter().position(|id| !(0..bound as i64).contains(id)) {
                let length = ids.len() / array.shape().first().unwrap_or(&1);
                let last = text::count(bound as u64 - 1);
                return refuse(format!(
                    "row {}, element {} is {}, outside the vocabulary: {} takes ids from 0 to {last}",
                    at / length,
                    at % length,
                    ids[at],
                    port.name
                ));
            }
        }
        Ok(())
    }

    /// The last axis of the first input.
    pub fn row_length(&self) -> usize {
        self.arrays[0].shape().last().copied().unwrap_or(1)
    }

    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Fills `batch` with the file's `index`th batch of that size.
    pub fn copy_batch(&self, index: usize, batch: &mut [Array]) {
        for ((all, &is_whole), part) in self.arrays.iter().zip(&self.are_whole).zip(batch) {
            let part = part.bytes_mut();
            let index = if is_whole { 0 } else { index };
            part.copy_from_slice(&all.bytes()[index * part.len()..][..part.len()]);
        }
    }

    /// How many of its rows differ. `None` where a row is one number, which no engine could look up
    /// faster than compute.
    fn distinct_rows(&self) -> Option<usize> {
        let cut = || self.arrays.iter().zip(&self.are_whole).filter(|(_, whole)| !**whole);
        let hash = |row| row_hash(cut().map(|(array, _)| array), self.rows, row);
        let has_rows = cut().any(|(array, _)| array.shape().len() > 1);
        has_rows.then(|| (0..self.rows).map(hash).collect::<HashSet<_>>().len())
    }

    /// The share of its rows that repeat an earlier one.
    pub(crate) fn recurring_share(&self) -> Option<f64> {
        Some(1.0 - self.distinct_rows()? as f64 / self.rows as f64)
    }

    /// Refuses a file that is a handful of rows over and over, whose answers an engine could remember.
    pub(crate) fn require_variety(&self) -> Result<(), Refusal> {
        match self.distinct_rows() {
            Some(distinct @ ..=HANDFUL) if self.rows >= 2 * distinct => Err(Refusal(format!(
                "{}: only {distinct} of its {} rows differ, so an engine could remember their \
                 answers; give more different rows",
                self.label,
                text::count(self.rows as u64)
            ))),
            _ => Ok(()),
        }
    }

    /// Identifies the contents in a record, which must not hold the file's path.
    pub(crate) fn fingerprint(&self) -> String {
        format!("{:032x}", crate::fresh::fingerprint(&self.arrays))
    }
}

/// The array as rows of the port's. A single item may come without its leading axis.
fn rows(stored: Stored, port: &Port, any_length: bool) -> Result<Stored, String> {
    let complaint = misshapen(stored.shape(), port);
    let mut item = port.shape.get(1..).unwrap_or_default().to_vec();
    if let (Some(length), Some(&given_length @ 1..), true) =
        (item.last_mut(), stored.shape().last(), any_length)
    {
        *length = given_length;
    }
    let items = stored.count() / item.iter().product::<usize>();
    let is_flat = stored.shape().len() == 1 || stored.shape().first() == Some(&items);
    let stored = if is_flat { stored.preferring(&[&[items], &item[..]].concat()) } else { stored };
    match stored.shape().split_first() {
        Some((0, rest)) if rest == item => Err("it has no rows".to_owned()),
        Some((_, rest)) if rest == item => Ok(stored),
        _ if stored.shape() == item => Ok(stored.as_row()),
        _ => Err(complaint),
    }
}

fn misshapen(shape: &[usize], port: &Port) -> String {
    let axes: String = port.shape.iter().skip(1).map(|axis| format!(", {axis}")).collect();
    format!("its shape is {shape:?}, and {} needs [rows{axes}]", port.name)
}

fn names(ports: &[Port]) -> String {
    format!("{:?}", ports.iter().map(|port| &port.name).collect::<Vec<_>>())
}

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
