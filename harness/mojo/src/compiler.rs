//! Mojo's compiler, which is run as a process.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use overtake_array::EngineError;

use crate::{Accelerator, Api, failed};

/// Names the compiler, if that is not `mojo` on the path.
const VARIABLE: &str = "OVERTAKE_MOJO";

/// The versions that were tested. The `Makefile` pins the same.
pub(crate) const INSTALL: &str = "run `make mojo`, or `pip install max-core==26.7.0` for Mojo 1.2.0; \
                                  then put `mojo` on your path, or name it in OVERTAKE_MOJO";

/// A kernel may describe a user's model, and stays on the machine.
const NO_REPORTS: [(&str, &str); 2] =
    [("MODULAR_CRASH_REPORTING_ENABLED", "false"), ("MODULAR_TELEMETRY_ENABLED", "false")];

/// Where a library looks for Mojo's runtime, if that is not where the compiler had it.
const RUNTIME_PATH: &str = if cfg!(target_os = "macos") { "@loader_path/.." } else { "$ORIGIN/.." };

#[derive(Clone, Debug)]
pub struct Compiler {
    program: OsString,
}

impl Compiler {
    pub fn usual() -> Self {
        let named = std::env::var_os(VARIABLE).filter(|name| !name.is_empty());
        Self { program: named.unwrap_or("mojo".into()) }
    }

    /// Such as `1.2.0`. `None` if it is not installed.
    pub fn version(&self) -> Option<String> {
        let output = self.command().arg("--version").output().ok()?;
        let line = String::from_utf8_lossy(&output.stdout).into_owned();
        let version = line.strip_prefix("Mojo ")?.split_whitespace().next()?;
        Some(version.replace('/', "-"))
    }

    /// Writes a shared library.
    pub(crate) fn link(
        &self,
        source: &str,
        on: &Accelerator,
        to: &Path,
    ) -> Result<(), EngineError> {
        let flags = ["--emit", "shared-lib", "-Xlinker", "-rpath", "-Xlinker", RUNTIME_PATH];
        self.build(source, on, &flags, to)
    }

    /// Writes assembly, with a file beside it for each kernel. Unlike a library for Metal, that needs no Mac.
    pub fn assemble(&self, source: &str, on: &Accelerator, to: &Path) -> Result<(), EngineError> {
        self.build(source, on, &["--emit", "asm"], to)
    }

    fn build(
        &self,
        source: &str,
        accelerator: &Accelerator,
        flags: &[&str],
        to: &Path,
    ) -> Result<(), EngineError> {
        let folder = tempfile::tempdir().map_err(failed)?;
        let file = folder.path().join("kernels.mojo");
        std::fs::write(&file, source).map_err(failed)?;
        let mut command = self.command();
        // Its own cache would only keep each library a second time.
        command.env("MODULAR_CACHE_DIR", folder.path());
        command.args(["build", "--disable-warnings", "--target-cpu", host_cpu(accelerator)]);
        if accelerator.api != Api::Cpu {
            command.args(["--target-accelerator", &accelerator.target]);
        }
        let output = command.args(flags).arg("-o").arg(to).arg(file).output().map_err(|error| {
            failed(format!("Mojo's compiler is needed, and cannot start ({error}); {INSTALL}"))
        })?;
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr).into_owned();
        let is_error = |line: &&str| line.to_lowercase().contains("error");
        let first = said.lines().find(is_error).unwrap_or(said.trim());
        let first = first.replace(&*folder.path().to_string_lossy(), "");
        Err(failed(format!(
            "Mojo could not build for {}: {first}. For the version that was tested, {INSTALL}",
            accelerator.target
        )))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.envs(NO_REPORTS).stdin(Stdio::null());
        command
    }
}

/// The processor that a library's own code is for. Unless that runs the kernels, any machine must load it.
pub(crate) fn host_cpu(accelerator: &Accelerator) -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if accelerator.api == Api::Cpu && is_x86_feature_detected!("avx2") {
        return "x86-64-v3";
    }
    match (std::env::consts::ARCH, accelerator.api) {
        ("x86_64", _) => "x86-64-v2",
        _ if cfg!(target_os = "macos") => "apple-m1",
        _ => "generic",
    }
}
