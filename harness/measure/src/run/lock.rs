//! One run at a time on a machine: two would slow each other.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use super::Observer;

/// The right to measure. The system takes it back when the process ends, however that happens.
pub struct MachineLock {
    _lock: Option<File>,
}

impl MachineLock {
    /// Waits for any other run that uses this folder for its lock. Where no lock can be had, it
    /// warns and goes on.
    pub fn wait(folder: &Path, observer: &mut dyn Observer) -> Self {
        let path = folder.join("overtake-bench.lock");
        let mut acquire = || -> io::Result<File> {
            // Another user's file can be locked, though not written.
            let file = File::create_new(&path).or_else(|_| File::open(&path))?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    observer.notice("another bench is measuring on this machine; waiting for it");
                    file.lock()?;
                }
                other => other?,
            }
            Ok(file)
        };
        let lock = acquire().inspect_err(|error| {
            let path = path.display();
            observer
                .notice(&format!("cannot lock {path} ({error}); make sure no other run is going"));
        });
        Self { _lock: lock.ok() }
    }
}
