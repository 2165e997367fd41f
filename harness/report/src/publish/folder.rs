//! Putting a report into reports/, and its headline into the README beside it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use overtake_array::text::slug;
use overtake_measure::Refusal;
use serde::{Deserialize, Serialize};

use super::Report;
use crate::document::{FRONT_HTML, FRONT_MARKDOWN};
use crate::export::pretty;
use crate::files::replace;

pub(super) const REPORTS: &str = "reports";
/// Under reports/, with a folder for each report of one workload.
const ALONE: &str = "workloads";
const MANIFEST: &str = "manifest.json";
const FORMAT: &str = "overtake-report";

/// A README that has these two lines gets the headline between them.
const MARKERS: [&str; 2] = ["<!-- overtake:headline -->", "<!-- overtake:end -->"];

/// What a report was made from, and what it wrote.
#[derive(Serialize, Deserialize)]
struct Manifest {
    format: String,
    version: u32,
    records: Vec<String>,
    files: BTreeSet<String>,
}

impl Report {
    /// Returns the pages to open.
    pub fn write(&self, dir: &Path) -> Result<Vec<String>, Refusal> {
        let readme = dir.join("README.md");
        let spliced = self.spliced(&readme)?;
        let mut pages = self.fill(&dir.join(REPORTS))?;
        if let Some(text) = spliced {
            replace(&readme, text.as_bytes())?;
            pages.push(shown(readme));
        }
        Ok(pages)
    }

    /// Writes a report of one workload, and leaves the whole report and the README as they are.
    pub fn write_alone(&self, dir: &Path, workload: &str) -> Result<Vec<String>, Refusal> {
        self.fill(&dir.join(REPORTS).join(ALONE).join(slug(workload)))
    }

    /// Removes what the last report here wrote and this one does not, and touches no other file.
    fn fill(&self, folder: &Path) -> Result<Vec<String>, Refusal> {
        let earlier = earlier_files(&folder.join(MANIFEST))?;
        let is_foreign = |(name, bytes): &(&String, &Vec<u8>)| {
            let path = folder.join(name);
            !earlier.contains(*name)
                && path.exists()
                && std::fs::read(path).ok().as_ref() != Some(bytes)
        };
        if let Some((name, _)) = self.files.iter().find(is_foreign) {
            return Err(Refusal(format!(
                "{} is there, and no {MANIFEST} says that bench wrote it; move it, or choose \
                 another --dir",
                folder.join(name).display()
            )));
        }
        let note = |files: BTreeSet<String>| {
            let manifest = Manifest {
                format: FORMAT.to_owned(),
                version: 1,
                records: self.records.clone(),
                files,
            };
            replace(&folder.join(MANIFEST), pretty(&manifest).map_err(Refusal)?.as_bytes())
        };
        // First with both reports' files, so that one that is cut short leaves none unaccounted for.
        note(self.files.keys().chain(&earlier).cloned().collect())?;
        self.files.iter().try_for_each(|(name, bytes)| replace(&folder.join(name), bytes))?;
        let inside = |name: &&String| {
            Path::new(name).components().all(|c| matches!(c, Component::Normal(_)))
        };
        for stale in earlier.iter().filter(inside).filter(|name| !self.files.contains_key(*name)) {
            // It may be gone already.
            let _ = std::fs::remove_file(folder.join(stale));
        }
        note(self.files.keys().cloned().collect())?;
        Ok([FRONT_MARKDOWN, FRONT_HTML].map(|page| shown(folder.join(page))).into())
    }

    /// The README with the headline in it, if it asks for one.
    fn spliced(&self, path: &Path) -> Result<Option<String>, Refusal> {
        let Ok(text) = std::fs::read_to_string(path) else { return Ok(None) };
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let find = |marker, from: usize| {
            Some(from + lines[from..].iter().position(|l| l.trim() == marker)?)
        };
        let Some(start) = find(MARKERS[0], 0) else { return Ok(None) };
        let end = find(MARKERS[1], start).ok_or_else(|| {
            Refusal(format!("{}: add a line {} after {}", path.display(), MARKERS[1], MARKERS[0]))
        })?;
        let ending = if lines[start].ends_with("\r\n") { "\r\n" } else { "\n" };
        let headline = format!("\n{}\n", self.headline).replace('\n', ending);
        Ok(Some([lines[..=start].concat(), headline, lines[end..].concat()].concat()))
    }
}

/// The files that the report before this one wrote.
fn earlier_files(path: &Path) -> Result<BTreeSet<String>, Refusal> {
    let refuse = |problem: String| {
        let path = path.display();
        Refusal(format!(
            "{path} is not a report's manifest ({problem}); restore it, or move its folder away"
        ))
    };
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeSet::new()),
        read => read.map_err(|error| refuse(error.to_string()))?,
    };
    // After a merge conflict it lists the files of both sides, one to a line.
    if text.contains(FORMAT) && text.lines().any(|line| line.starts_with("<<<<<<< ")) {
        let list = text.lines().skip_while(|line| !line.contains("\"files\":"));
        let name = |line: &str| serde_json::from_str(line.trim_end().trim_end_matches(',')).ok();
        return Ok(list.filter_map(name).collect());
    }
    match serde_json::from_str::<Manifest>(&text).map_err(|error| refuse(error.to_string()))? {
        manifest if manifest.format == FORMAT => Ok(manifest.files),
        manifest => Err(refuse(format!("its format is {}", manifest.format))),
    }
}

fn shown(page: PathBuf) -> String {
    page.strip_prefix(".").unwrap_or(&page).display().to_string()
}
