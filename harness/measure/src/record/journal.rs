//! Writing a record. It only ever grows, a whole line at a time.

use overtake_array::text::slug;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use overtake_array::Point;
use serde::Serialize;

use super::{Entry, Header, RESULTS, Record};
use crate::Refusal;

pub(crate) struct Journal {
    /// What the file holds, or will hold once it is created.
    pub record: Record,
    path: PathBuf,
    file: Option<File>,
}

impl Journal {
    /// Checks that the record could be written, but leaves no file until [`Journal::create`]: a
    /// job that is refused leaves no record.
    pub fn new(dir: &Path, header: Header) -> Result<Self, Refusal> {
        let folder = dir.join(RESULTS).join(slug(&header.machine));
        std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder)).map_err(
            |error| {
                let folder = folder.display();
                let error = error.kind();
                Refusal(format!("cannot write records in {folder} ({error}); choose another --dir"))
            },
        )?;
        let path = folder.join(format!("{}.jsonl", header.run));
        Ok(Self { record: Record { header, entries: Vec::new() }, path, file: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For a job that is refused: removes the machine's folder if it holds nothing.
    pub fn abandon(&self) {
        self.path.parent().map(std::fs::remove_dir);
    }

    /// Takes back all that is known of a point. The file must not have been created yet.
    pub fn forget(&mut self, unwanted: &Point) {
        self.record.entries.retain(|entry| match entry {
            Entry::Point { point, .. }
            | Entry::Schedule { point, .. }
            | Entry::Missing { point, .. } => point != unwanted,
            _ => true,
        });
    }

    pub fn create(&mut self) -> Result<(), Refusal> {
        let mut file = File::create_new(&self.path).map_err(|error| self.unwritable(error))?;
        if let Err(error) = append(&mut file, &self.record.header) {
            // Without its first line the file is no record.
            let _ = std::fs::remove_file(&self.path);
            return Err(self.unwritable(error));
        }
        self.file = Some(file);
        std::mem::take(&mut self.record.entries).into_iter().try_for_each(|entry| self.add(entry))
    }

    pub fn add(&mut self, mut entry: Entry) -> Result<(), Refusal> {
        if let Entry::Missing { missing, .. } = &mut entry {
            missing.reason = publishable(&missing.reason);
        }
        if let Some(file) = &mut self.file {
            let synced = |file: &File| if entry == Entry::End { file.sync_all() } else { Ok(()) };
            append(file, &entry).and_then(|()| synced(file)).map_err(|e| self.unwritable(e))?;
        }
        self.record.entries.push(entry);
        Ok(())
    }

    fn unwritable(&self, error: io::Error) -> Refusal {
        let path = self.path.display();
        Refusal(format!("cannot write {path} ({error}); free some space, or choose another --dir"))
    }
}

fn append(file: &mut File, line: &impl Serialize) -> io::Result<()> {
    let mut bytes = serde_json::to_vec(line)?;
    bytes.push(b'\n');
    file.write_all(&bytes)
}

/// Records are published, and drivers' messages name files in users' homes. Keeps only the last
/// part of each path, on one line of bounded length.
pub fn publishable(message: &str) -> String {
    let words = message.split_whitespace().map(|word| match (word.find('/'), word.rfind('/')) {
        (Some(first), Some(last)) if first < last || first == 0 => {
            format!("{}…{}", &word[..first], &word[last + 1..])
        }
        _ => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ").chars().take(400).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_out_of_records() {
        assert_eq!(
            publishable("error: '/home/someone/.cache/k.cl:3'\nat 2 GB/s"),
            "error: '…k.cl:3' at 2 GB/s"
        );
    }
}
