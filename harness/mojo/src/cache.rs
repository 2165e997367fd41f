//! Built kernels on disk, by compiler, target and source.
//!
//! A build takes seconds however little it holds. So one library holds all the kernels that were
//! missing, and each kernel's name is a link to it: `mojo/1.2.0/sm_90-x86-64-v2/KERNEL`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use overtake_array::{EngineError, Precision};
use xxhash_rust::xxh3::xxh3_64;

use crate::compiler::{INSTALL, host_cpu};
use crate::generate::{Kernel, RUNTIME_SOURCE, library_source};
use crate::runtime::Runtime;
use crate::{Accelerator, Api, Compiler, failed};

/// Fewer kernels than this do not pay for a build of their own, and more take too much memory.
const FEWEST_KERNELS: usize = 24;
const MOST_KERNELS: usize = 200;

/// What the libraries load from Mojo's own folder, by the start of each name.
const RUNTIME_FILES: [&str; 4] = ["libAsyncRT", "libKGENCompilerRT", "libMSupport", "libNVPTX"];

#[derive(Clone, Debug)]
pub struct Cache {
    /// That of one version of the compiler.
    folder: PathBuf,
    compiler: Compiler,
}

impl Cache {
    /// That of the `installed` compiler's version, or with none, the one that was filled last.
    pub fn find(caches: &Path, installed: Option<&str>) -> Result<Self, EngineError> {
        let filled_last = || {
            let versions = std::fs::read_dir(caches.join("mojo")).ok()?.flatten();
            let filled =
                versions.filter(|version| Self::at(version.path()).runtime_path().exists());
            filled.max_by_key(|version| version.metadata().and_then(|about| about.modified()).ok())
        };
        let installed = installed.map(|name| caches.join("mojo").join(name));
        let folder = installed.or_else(|| Some(filled_last()?.path()));
        folder.map(Self::at).ok_or_else(|| failed(format!("Mojo is not installed; {INSTALL}")))
    }

    /// One whose [`Self::folder`] is known.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, compiler: Compiler::usual() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The compiler's.
    pub fn version(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Those that are not built yet, each once.
    pub fn missing(&self, kernels: Vec<Kernel>, accelerator: &Accelerator) -> Vec<Kernel> {
        let by_name: BTreeMap<_, _> = kernels.into_iter().map(|k| (k.name.clone(), k)).collect();
        by_name.into_values().filter(|kernel| !self.path(kernel, accelerator).exists()).collect()
    }

    /// Builds the kernels, on several cores if they are many. `built` hears how many each build held.
    pub fn build(
        &self,
        kernels: &[Kernel],
        accelerator: &Accelerator,
        built: impl FnMut(usize) + Send,
    ) -> Result<(), EngineError> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let size = kernels.len().div_ceil(cores).clamp(FEWEST_KERNELS, MOST_KERNELS);
        let mut batches: Vec<Vec<&Kernel>> = Vec::new();
        for real in [Precision::F32, Precision::F64] {
            let alike: Vec<&Kernel> = kernels.iter().filter(|k| k.real == real).collect();
            let builds = (alike.len() / size).max(alike.len().div_ceil(MOST_KERNELS)).max(1);
            batches.extend(alike.chunks(alike.len().div_ceil(builds).max(1)).map(Vec::from));
        }
        let workers = cores.min(batches.len());
        let shared = Mutex::new((batches, built));
        let work = || {
            while let Some(batch) = shared.lock().ok().and_then(|mut shared| shared.0.pop()) {
                self.build_library(&batch, accelerator)?;
                shared.lock().iter_mut().for_each(|shared| (shared.1)(batch.len()));
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let running: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
            running.into_iter().try_for_each(|each| each.join().map_err(|_| failed("a panic"))?)
        })
    }

    /// Copies Mojo's runtime in, so that the cache works on a machine with no Mojo.
    pub fn make_portable(&self) -> Result<(), EngineError> {
        let home = Runtime::load(&self.runtime()?)?.home()?;
        for entry in std::fs::read_dir(home).map_err(failed)?.flatten() {
            let name = entry.file_name();
            let is_needed = RUNTIME_FILES.iter().any(|s| name.to_string_lossy().starts_with(s));
            let copy = self.folder.join(name);
            if is_needed && !copy.exists() {
                self.write(&copy, |to| std::fs::copy(entry.path(), to).map(drop).map_err(failed))?;
            }
        }
        Ok(())
    }

    /// The library of `runtime.mojo`, which is built if need be.
    pub fn runtime(&self) -> Result<PathBuf, EngineError> {
        let path = self.runtime_path();
        if !path.exists() {
            // It is for the host of any card.
            let host = Accelerator { api: Api::Cuda, target: "sm_90".into(), ..Accelerator::cpu() };
            self.write(&path, |to| self.compiler.link(RUNTIME_SOURCE, &host, to))?;
        }
        Ok(path)
    }

    pub(crate) fn path(&self, kernel: &Kernel, accelerator: &Accelerator) -> PathBuf {
        self.target_folder(accelerator).join(&kernel.name)
    }

    fn runtime_path(&self) -> PathBuf {
        let key = xxh3_64([RUNTIME_SOURCE, std::env::consts::ARCH].concat().as_bytes());
        self.folder.join("host").join(library_name(key))
    }

    fn target_folder(&self, accelerator: &Accelerator) -> PathBuf {
        self.folder.join(format!("{}-{}", accelerator.target, host_cpu(accelerator)))
    }

    fn build_library(&self, kernels: &[&Kernel], on: &Accelerator) -> Result<(), EngineError> {
        let source = library_source(kernels, on);
        let name = library_name(xxh3_64(source.as_bytes()));
        self.write(&self.target_folder(on).join(&name), |to| self.compiler.link(&source, on, to))?;
        kernels.iter().try_for_each(|kernel| {
            self.write(&self.path(kernel, on), |to| {
                std::os::unix::fs::symlink(&name, to).map_err(failed)
            })
        })
    }

    /// Other processes see the file whole, or not at all.
    fn write(
        &self,
        path: &Path,
        make: impl FnOnce(&Path) -> Result<(), EngineError>,
    ) -> Result<(), EngineError> {
        let unwritable = |error| failed(format!("cannot write {}: {error}", path.display()));
        let folder = path.parent().unwrap_or(&self.folder);
        std::fs::create_dir_all(folder).map_err(unwritable)?;
        let temporary = tempfile::tempdir_in(folder).map_err(unwritable)?;
        let made = temporary.path().join(path.file_name().unwrap_or_default());
        make(&made)?;
        std::fs::rename(made, path).map_err(unwritable)
    }
}

fn library_name(key: u64) -> String {
    format!("lib{key:016x}.{}", std::env::consts::DLL_EXTENSION)
}
