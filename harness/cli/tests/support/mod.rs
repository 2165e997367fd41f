//! What the test binaries share. Each uses only part of it.
#![allow(dead_code)]

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use overtake_device::{Chosen, DeviceChoice};
use overtake_measure::worker::{ColdSetup, EngineKind, EngineSpec};
pub use overtake_testing::Tested;

pub const BENCH: &str = env!("CARGO_BIN_EXE_bench");

/// Set it to test another device.
pub const ONLY_DEVICE: &str = "OVERTAKE_ONLY_DEVICE";

/// The one that the tests use: the first GPU, or else a CPU.
pub fn device() -> Tested<Chosen> {
    let chosen = DeviceChoice::Auto.among(&overtake_opencl::devices()?)?;
    Ok(chosen.into_iter().next().ok_or("there is no OpenCL device")?)
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The first Python that is new enough for the peers and has NumPy. A version manager's may hide the system's.
pub fn python() -> &'static str {
    static FOUND: LazyLock<String> = LazyLock::new(|| {
        let locate = |python: &str| {
            let script = "import numpy, sys; assert sys.version_info >= (3, 10); print(sys.executable, end='')";
            let output = Command::new(python).args(["-c", script]).output().ok()?;
            output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
        };
        let usual = ["python3", "/usr/bin/python3", "/opt/homebrew/bin/python3"];
        usual
            .into_iter()
            .find_map(locate)
            .expect("no Python 3.10 or later has NumPy; `make test` installs one")
    });
    &FOUND
}

/// The Python that `make test-torch` or `make test-mlx` has given its library.
pub fn peer_python() -> String {
    std::env::var("OVERTAKE_PYTHON").unwrap_or_else(|_| python().to_owned())
}

pub fn spec(name: &str, command: &[&str]) -> EngineSpec {
    let environment = [("OPENBLAS_NUM_THREADS".to_owned(), Some("1".to_owned()))].into();
    EngineSpec {
        name: name.into(),
        command: command.iter().map(OsString::from).collect(),
        environment,
        directory: None,
        kind: EngineKind::Foreign,
        cold_setup: ColdSetup::IfInTime,
    }
}

/// A file of the repository, as a word of a command.
pub fn script(path: &str) -> String {
    repository().join(path).to_string_lossy().into_owned()
}

#[track_caller]
pub fn assert_says(text: &str, expected: &str) {
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(unwrapped.contains(expected), "expected {expected:?} in:\n{text}");
}
