//! The documents: seeded random ones, or a user's own.

use std::path::Path;

use overtake_array::DType::Float;
use overtake_array::{Array, SplitMix64, WorkloadError, text};
use overtake_files::{ArrayFile, Stored};

/// Documents that come from one random stream.
const RUN: usize = 1024;

/// One document in this many repeats an earlier one, as in real collections, so ties are common.
const REPEATS: usize = 16;

pub(super) struct IndexFile {
    stored: Stored,
    pub rows: usize,
    pub dim: usize,
    /// How messages name the file.
    label: String,
}

impl IndexFile {
    pub fn open(path: &Path, tensor: Option<&str>) -> Result<Self, WorkloadError> {
        let label = format!("--index {}", path.display());
        let refuse = |problem| WorkloadError::Invalid(format!("{label}: {problem}"));
        let stored =
            ArrayFile::open(path).and_then(|file| choose(&file, tensor)).map_err(refuse)?;
        match *stored.shape() {
            [rows, dim] if rows > 0 && dim > 0 => Ok(Self { stored, rows, dim, label }),
            ref shape => {
                Err(refuse(format!("its shape is {shape:?}, and an index is [documents, dim]")))
            }
        }
    }

    pub fn require(&self, docs: usize, dim: usize) -> Result<(), WorkloadError> {
        let problem = if docs > self.rows {
            format!("it has only {}; lower --docs", text::counted(self.rows as u64, "document"))
        } else if dim != self.dim {
            format!("its documents have {} numbers, not {dim}; leave --dim out", self.dim)
        } else {
            return Ok(());
        };
        Err(self.refusal(&problem))
    }

    pub fn read(&self, docs: usize) -> Result<Array, WorkloadError> {
        self.stored.read_rows(Float, docs).map_err(|problem| self.refusal(&problem))
    }

    fn refusal(&self, problem: &str) -> WorkloadError {
        WorkloadError::Invalid(format!("{}: {problem}", self.label))
    }
}

/// The named array, or else the file's only matrix.
fn choose(file: &ArrayFile, tensor: Option<&str>) -> Result<Stored, String> {
    const SHOWN: usize = 8;
    let names = file.names();
    let found = match tensor {
        Some(name) => file.get(name),
        None => file.only().or_else(|| {
            let arrays = names.iter().filter_map(|name| file.get(name)?.ok());
            let mut matrices = arrays.filter(|stored| stored.shape().len() == 2);
            matrices.next().filter(|_| matrices.next().is_none()).map(Ok)
        }),
    };
    found.ok_or_else(|| match &names[..] {
        [] => "it holds no array".to_owned(),
        [only] if only.is_empty() => {
            "its one array has no name; leave --index-tensor out".to_owned()
        }
        _ => {
            let more = if names.len() > SHOWN { " and more" } else { "" };
            let shown = &names[..names.len().min(SHOWN)];
            format!("it holds {shown:?}{more}; name one with --index-tensor")
        }
    })?
}

/// A shorter index is the start of a longer one.
pub(super) fn random(docs: usize, dim: usize) -> Array {
    let mut index = Array::zeros(Float, &[docs, dim]);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let mut runs: Vec<_> = (0..).zip(index.floats_mut().chunks_mut(RUN * dim)).collect();
    let share = runs.len().div_ceil(threads);
    std::thread::scope(|scope| {
        for runs in runs.chunks_mut(share) {
            scope.spawn(|| runs.iter_mut().for_each(|(number, run)| fill_run(run, *number, dim)));
        }
    });
    index
}

fn fill_run(run: &mut [f32], number: u64, dim: usize) {
    let mut random = SplitMix64::derived(1, &[number]);
    for row in 0..run.len() / dim {
        if row > 0 && random.below(REPEATS) == 0 {
            let earlier = random.below(row) * dim;
            run.copy_within(earlier..earlier + dim, row * dim);
        } else {
            fill_unit(&mut run[row * dim..][..dim], &mut random);
        }
    }
}

pub(super) fn fill_unit(vector: &mut [f32], random: &mut SplitMix64) {
    random.fill_uniform(vector, 1.0);
    // Several sums, which do not wait for each other.
    let mut squares = [0.0; 8];
    for cells in vector.chunks(squares.len()) {
        squares.iter_mut().zip(cells).for_each(|(sum, x)| *sum += x * x);
    }
    let factor = squares.iter().sum::<f32>().max(f32::MIN_POSITIVE).sqrt().recip();
    vector.iter_mut().for_each(|x| *x *= factor);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_random_index_has_unit_rows_and_some_repeats_and_starts_every_longer_one() {
        let short = random(1031, 20);
        let long = random(5000, 20);
        assert!(long.floats().starts_with(short.floats()));
        let length = |row: &[f32]| row.iter().map(|x| x * x).sum::<f32>();
        assert!(long.floats().chunks(20).all(|row| (length(row) - 1.0).abs() < 1e-6));
        let distinct: std::collections::HashSet<_> = short.bytes().chunks(80).collect();
        assert!((940..990).contains(&distinct.len()), "{}", distinct.len());
    }
}
