//! An empty folder to run `bench` in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{BENCH, ONLY_DEVICE, Tested, assert_says, device, python, repository};

pub struct Sandbox(tempfile::TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Tested<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// With a lock of its own, so that tests do not wait for each other, and with one device,
    /// however many the host has.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shlex::split(arguments).unwrap_or_default());
        command.current_dir(self.path()).env("TMPDIR", self.path());
        if let (None, Ok(device)) = (std::env::var_os(ONLY_DEVICE), device()) {
            command.env(ONLY_DEVICE, device.index.to_string());
        }
        command
    }

    pub fn bench(&self, arguments: &str) -> Tested<Ran> {
        Ran::of(&mut self.command(BENCH, arguments))
    }

    /// Runs Python with NumPy imported as `np`, and `support/models.py` within reach.
    pub fn numpy(&self, script: &str) -> Tested {
        let mut command = self.command(python(), "-B -c");
        command.env("PYTHONPATH", repository().join("harness/cli/tests/support"));
        Ran::of(command.arg(format!("import numpy as np\n{script}")))?.exits(0);
        Ok(())
    }

    /// Creates its folder too.
    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> Tested {
        let path = self.path().join(file);
        std::fs::create_dir_all(path.parent().ok_or("no folder")?)?;
        Ok(std::fs::write(path, contents)?)
    }

    pub fn read(&self, file: &str) -> Tested<String> {
        Ok(std::fs::read_to_string(self.path().join(file)).map_err(|e| format!("{file}: {e}"))?)
    }

    /// With no user's or system's settings.
    pub fn git(&self, arguments: &str) -> Tested<String> {
        let mut git =
            self.command("git", &format!("-c user.name=t -c user.email=t@t.invalid {arguments}"));
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_SYSTEM", "/dev/null");
        Ok(Ran::of(&mut git)?.exits(0).stdout.trim().to_owned())
    }

    pub fn records(&self) -> Vec<PathBuf> {
        let entries = |folder: &Path| {
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|e| e.path())
        };
        let mut records: Vec<_> =
            entries(&self.path().join("results")).flat_map(|m| entries(&m)).collect();
        records.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        records.sort();
        records
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Tested<Self> {
        let output = command.output()?;
        let stdout = String::from_utf8(output.stdout)?;
        let stderr = String::from_utf8(output.stderr)?;
        Ok(Self { code: output.status.code(), stdout, stderr })
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Exit code 2, no results, and one error that says each of these.
    #[track_caller]
    pub fn refuses(self, expected: &[&str]) {
        let ran = self.exits(2);
        assert_eq!(ran.stdout, "");
        assert_eq!(ran.stderr.matches("error:").count(), 1, "{}", ran.stderr);
        expected.iter().for_each(|words| assert_says(&ran.stderr, words));
    }

    /// Standard output as CSV rows, by column.
    pub fn rows(&self) -> Tested<Vec<BTreeMap<String, String>>> {
        Ok(csv::Reader::from_reader(self.stdout.as_bytes())
            .deserialize()
            .collect::<Result<_, _>>()?)
    }
}
