//! Finding and reading records. One that cannot be read costs only itself.

use std::path::{Path, PathBuf};

use overtake_measure::Refusal;
use overtake_measure::analysis::Summary;
use overtake_measure::record::{self, RESULTS, Record};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::{ResultTable, import};

#[derive(Default)]
pub struct Store {
    /// In the order given, and by path within a folder.
    pub result_tables: Vec<ResultTable>,
    /// Each names a file that was skipped.
    pub problems: Vec<Refusal>,
}

impl Store {
    /// Everything under `dir`'s results/, named from `dir` on.
    pub fn open(dir: &Path) -> Self {
        let results = dir.join(RESULTS);
        if results.exists() { Self::gather(&[results], dir) } else { Self::default() }
    }

    /// Each path is a record, a folder that holds results/, or any other folder of records.
    pub fn read(paths: &[PathBuf]) -> Self {
        let inner = |path: &PathBuf| Some(path.join(RESULTS)).filter(|inner| inner.is_dir());
        let paths: Vec<_> = paths.iter().map(|p| inner(p).unwrap_or_else(|| p.clone())).collect();
        Self::gather(&paths, Path::new(""))
    }

    fn gather(paths: &[PathBuf], root: &Path) -> Self {
        let files: Vec<_> = paths.iter().flat_map(|path| files(path)).collect();
        // Each thread holds one record's samples at a time, and keeps only its figures.
        let read: Vec<_> = files.into_par_iter().map(|file| result_table(&file?, root)).collect();
        let mut store = Self::default();
        for outcome in read {
            match outcome {
                Ok(result_table) => store.result_tables.push(result_table),
                Err(problem) => store.problems.push(problem),
            }
        }
        store
    }
}

fn files(path: &Path) -> Vec<Result<PathBuf, Refusal>> {
    if !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    // macOS leaves `._NAME` beside each file in an archive.
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name();
    let entries = entries.into_iter().filter_entry(visible);
    let found =
        entries.map(|entry| entry.map(|e| e.into_path()).map_err(|e| Refusal(e.to_string())));
    let is_record = |path: &PathBuf| path.extension().is_some_and(|end| end == "jsonl");
    found.filter(|found| found.as_ref().map_or(true, is_record)).collect()
}

fn result_table(path: &Path, root: &Path) -> Result<ResultTable, Refusal> {
    let result_table =
        record::read_with(path, |bytes| match record::format_of(bytes).as_deref() {
            Some(import::record::FORMAT) => import::record::parse(bytes),
            _ => Record::parse(bytes).map(|record| Summary::new(&record).into()),
        })?;
    let file = path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
    Ok(ResultTable { file, ..result_table })
}
