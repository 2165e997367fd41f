//! Compiled programs on disk, by source, device and driver. A cache may fail in any way, and only
//! time is lost.

use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_128;

use crate::open_device::BUILD_OPTIONS;
use overtake_device::Facts;

/// Beyond this, the oldest programs go.
const MOST_BYTES: u64 = 256 << 20;

/// Only files that end in this are ever removed.
const EXTENSION: &str = "clbin";

pub(crate) struct Cache {
    folder: PathBuf,
    compiler: String,
}

impl Cache {
    pub fn new(folder: PathBuf, facts: &Facts) -> Self {
        let cache =
            Self { folder, compiler: [&facts.name, &facts.driver, BUILD_OPTIONS].join("\n") };
        cache.prune(MOST_BYTES);
        cache
    }

    /// A driver may crash on a damaged binary, so each is stored after its checksum.
    pub fn load(&self, source: &str) -> Option<Vec<u8>> {
        let file = std::fs::read(self.path(source)).ok()?;
        let (checksum, binary) = file.split_first_chunk()?;
        (*checksum == xxh3_128(binary).to_le_bytes()).then(|| binary.to_vec())
    }

    pub fn store(&self, source: &str, binary: &[u8]) -> std::io::Result<()> {
        std::fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&[&xxh3_128(binary).to_le_bytes(), binary].concat())?;
        Ok(file.persist(self.path(source)).map(drop)?)
    }

    fn path(&self, source: &str) -> PathBuf {
        let key = xxh3_128([&self.compiler, source].join("\n").as_bytes());
        self.folder.join(format!("{key:032x}.{EXTENSION}"))
    }

    fn prune(&self, mut room: u64) {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let programs =
            entries.filter(|entry| entry.path().extension().is_some_and(|e| e == EXTENSION));
        let mut files: Vec<(SystemTime, u64, PathBuf)> = programs
            .filter_map(|entry| {
                let about = entry.metadata().ok()?;
                Some((about.modified().ok()?, about.len(), entry.path()))
            })
            .collect();
        files.sort();
        for (_, bytes, path) in files.into_iter().rev() {
            if bytes > room {
                let _ = std::fs::remove_file(path);
            }
            room = room.saturating_sub(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_source_and_driver_find_a_sound_binary() -> std::io::Result<()> {
        let folder = tempfile::tempdir()?;
        let mut facts = Facts::generic();
        let cache = Cache::new(folder.path().into(), &facts);
        cache.store("source", b"binary")?;
        assert_eq!(cache.load("source").as_deref(), Some(&b"binary"[..]));
        assert_eq!(cache.load("another source"), None);
        facts.driver += ", updated";
        assert_eq!(Cache::new(folder.path().into(), &facts).load("source"), None);

        let stored = std::fs::read(cache.path("source"))?;
        std::fs::write(cache.path("source"), &stored[..stored.len() - 1])?;
        assert_eq!(cache.load("source"), None);
        Ok(())
    }

    #[test]
    fn the_oldest_programs_go_first_and_other_files_stay() -> std::io::Result<()> {
        let folder = tempfile::tempdir()?;
        let cache = Cache::new(folder.path().into(), &Facts::generic());
        let other = folder.path().join("notes");
        std::fs::write(&other, [0; 500])?;
        for source in ["old", "new"] {
            cache.store(source, &[0; 100])?;
        }
        std::fs::File::open(cache.path("old"))?.set_modified(SystemTime::UNIX_EPOCH)?;
        cache.prune(200);
        assert_eq!(["old", "new"].map(|source| cache.load(source).is_some()), [false, true]);
        assert!(other.exists());
        Ok(())
    }
}
