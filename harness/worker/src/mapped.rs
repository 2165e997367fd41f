//! The files through which arrays reach workers. They have no name in any folder, so that no kill
//! leaves one behind; a worker inherits them, and opens them by their descriptor's path.
#![allow(unsafe_code)]

use std::fs::File;
use std::hint::black_box;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};

use memmap2::{Mmap, MmapMut, MmapOptions};

/// No system has smaller pages.
const PAGE: usize = 4096;

pub struct Mapped {
    file: File,
    map: MmapMut,
}

impl Mapped {
    pub fn create() -> io::Result<Self> {
        let file = anonymous_file()?;
        file.set_len(1)?;
        Self::of(file)
    }

    /// Some bytes of a file, to read. The rest does not count towards this process's memory.
    pub fn part(path: &str, bytes: Range<usize>) -> io::Result<Mmap> {
        let file = File::open(path)?;
        // SAFETY: as in `of`.
        let map = unsafe { range(bytes).map(&file) }?;
        map.iter().step_by(PAGE).chain(map.last()).for_each(|byte| _ = black_box(*byte));
        Ok(map)
    }

    /// Some bytes of a file, to read and write. Its pages are mapped now: a fault between two calls
    /// would disturb the second one's caches.
    pub fn part_mut(path: &str, bytes: Range<usize>) -> io::Result<MmapMut> {
        let file = File::options().read(true).write(true).open(path)?;
        // SAFETY: as in `of`.
        let mut map = unsafe { range(bytes).map_mut(&file) }?;
        fault_in(&mut map);
        Ok(map)
    }

    fn of(file: File) -> io::Result<Self> {
        // SAFETY: the parent and its one worker take turns with the file, which never shrinks.
        Ok(Self { map: unsafe { MmapMut::map_mut(&file) }?, file })
    }

    /// Makes at least `bytes` available, and keeps the contents.
    pub fn reserve(&mut self, bytes: usize) -> io::Result<()> {
        if bytes > self.map.len() {
            self.file.set_len(bytes as u64)?;
            self.map = Self::of(self.file.try_clone()?)?.map;
        }
        Ok(())
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub fn path(&self) -> String {
        let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
        format!("{folder}/{}", self.descriptor())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.map
    }
}

/// Only Linux maps the pages at once when it is asked to, which is faster than a fault for each.
fn range(bytes: Range<usize>) -> MmapOptions {
    let mut options = MmapOptions::new();
    options.offset(bytes.start as u64).len(bytes.len()).populate();
    options
}

/// Writes to each page, and changes nothing.
fn fault_in(bytes: &mut [u8]) {
    let last = bytes.len().checked_sub(1);
    for at in (0..bytes.len()).step_by(PAGE).chain(last) {
        bytes[at] = black_box(bytes[at]);
    }
}

/// In memory alone, and free of the small limit that containers put on `/dev/shm`.
#[cfg(target_os = "linux")]
fn anonymous_file() -> io::Result<File> {
    // SAFETY: the name is a C string, and a descriptor that the call returns has no other owner.
    unsafe {
        match libc::memfd_create(c"overtake".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(std::os::fd::FromRawFd::from_raw_fd(descriptor)),
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn anonymous_file() -> io::Result<File> {
    tempfile::tempfile()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn faults() -> i64 {
        // SAFETY: all zeros is a valid `rusage`, and the call only fills it in.
        unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
            usage.ru_minflt
        }
    }

    /// `Mapped::of` does not ask for its pages, so it is what `part_mut` gets from macOS.
    #[test]
    fn pages_are_mapped_ahead_where_the_system_does_not_do_it() -> io::Result<()> {
        let mut mapped = Mapped::create()?;
        mapped.bytes_mut()[0] = 7;
        mapped.reserve(4000 * PAGE)?;
        fault_in(mapped.bytes_mut());
        assert_eq!(mapped.bytes()[0], 7);
        let before = faults();
        mapped.bytes_mut().fill(1);
        assert!(faults() - before < 40, "{} faults", faults() - before);
        Ok(())
    }
}
