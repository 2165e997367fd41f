//! Filling the kernel cache on many cores, before anything is timed. Drivers compile on one thread, so
//! several processes share the list. Whatever goes wrong here costs only time: a worker compiles what
//! it does not find.

use std::fs::File;
use std::io;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use overtake_array::{HostMemory, Point, Workload};
use overtake_measure::run::Observer;
use overtake_measure::{OPENCL, stream};
use overtake_opencl::{Candidates, OpenCl, uncached_sources};

use super::{Lineup, NO_BLAS_THREADS, own_binary};

/// In the list's folder. A helper claims a source by creating a file with its number there.
const LIST: &str = "sources.json";

/// Each helper opens the device, which takes about as long as this many kernels, and this much of its memory.
const SOURCES_PER_HELPER: usize = 2;
const BYTES_PER_HELPER: u64 = 1 << 30;
const MOST_HELPERS: usize = 12;

const POLLING: Duration = Duration::from_millis(20);

/// Where the system keeps caches for its user.
pub fn cache_folder() -> Option<PathBuf> {
    let usual = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|p| p.is_absolute());
    Some(given.or_else(|| Some(std::env::home_dir()?.join(usual)))?.join("overtake"))
}

impl Lineup {
    /// The kernels that `opencl` would have to compile for these points.
    pub fn uncached(
        &self,
        workload: &dyn Workload,
        points: &[Point],
        host_memory: HostMemory,
    ) -> Vec<String> {
        let device =
            self.device.as_ref().filter(|_| self.specs.iter().any(|spec| spec.name == OPENCL));
        let Some((device, folder)) = device.zip(cache_folder()) else { return Vec::new() };
        let programs = points
            .iter()
            .filter_map(|point| Some((workload.program(point).ok()?, stream::burst(point))));
        uncached_sources(
            Candidates { facts: &device.facts, machine: &device.machine, host_memory },
            folder,
            programs,
        )
    }

    /// Compiles `sources` from the first on, for no longer than `limit`.
    pub fn precompile(&self, sources: &[String], limit: Duration, observer: &mut dyn Observer) {
        let Some(device) = &self.device else { return };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let fit = (device.facts.memory_bytes / BYTES_PER_HELPER) as usize;
        let helpers = (sources.len() / SOURCES_PER_HELPER).min(cores).min(fit).min(MOST_HELPERS);
        if helpers > 1 {
            let _ = share_out(sources, device.index, helpers, Instant::now() + limit, observer);
        }
    }
}

/// Ends its process when it is dropped.
struct Helper(Child);

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn share_out(
    sources: &[String],
    device: usize,
    helpers: usize,
    end: Instant,
    observer: &mut dyn Observer,
) -> io::Result<()> {
    let cache = cache_folder().ok_or(io::ErrorKind::NotFound)?;
    std::fs::create_dir_all(&cache).and_then(|()| tempfile::tempfile_in(&cache))?;
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join(LIST), serde_json::to_vec(sources)?)?;
    let mut command = Command::new(own_binary().map_err(io::Error::other)?);
    command
        .args(["compile", "--index", &device.to_string()])
        .arg(folder.path())
        .envs(NO_BLAS_THREADS);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut running: Vec<Helper> =
        (0..helpers).map(|_| command.spawn().map(Helper)).collect::<Result<_, _>>()?;

    observer.begin("compiling", sources.len());
    let mut claimed = 0;
    while !running.is_empty() && Instant::now() < end {
        std::thread::sleep(POLLING);
        running.retain_mut(|helper| matches!(helper.0.try_wait(), Ok(None)));
        while folder.path().join(claimed.to_string()).exists() {
            claimed += 1;
            observer.step(&format!("kernel {claimed} of {}", sources.len()));
        }
    }
    Ok(())
}

/// A helper's work: each source of the list that no other has claimed, for as long as its parent lives.
pub fn compile_claimed(device: usize, folder: &Path) -> io::Result<()> {
    let parent = parent_id();
    let sources: Vec<String> = serde_json::from_slice(&std::fs::read(folder.join(LIST))?)?;
    let mut engine = OpenCl::new(device, HostMemory::Pinned).map_err(io::Error::other)?;
    engine.cache_in(cache_folder().ok_or(io::ErrorKind::NotFound)?);
    for (number, source) in sources.iter().enumerate().take_while(|_| parent_id() == parent) {
        if File::create_new(folder.join(number.to_string())).is_ok() {
            // The worker that needs it will meet the same error, and report it.
            let _ = engine.precompile(source);
        }
    }
    Ok(())
}
