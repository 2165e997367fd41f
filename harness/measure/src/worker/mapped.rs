//! The files through which arrays reach workers. They have no name in any folder, so that no kill
//! leaves one behind; a worker inherits them, and opens them by their descriptor's path.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};

use memmap2::{Mmap, MmapMut, MmapOptions};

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
        let mut options = MmapOptions::new();
        // SAFETY: as in `of`.
        unsafe { options.offset(bytes.start as u64).len(bytes.len()).populate().map(&file) }
    }

    /// Some bytes of a file, to read and write. Its pages are mapped now: a fault between two calls
    /// would disturb the second one's caches.
    pub fn part_mut(path: &str, bytes: Range<usize>) -> io::Result<MmapMut> {
        let file = File::options().read(true).write(true).open(path)?;
        let mut options = MmapOptions::new();
        // SAFETY: as in `of`.
        unsafe { options.offset(bytes.start as u64).len(bytes.len()).populate().map_mut(&file) }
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
