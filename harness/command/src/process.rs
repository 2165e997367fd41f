//! Running a program to its end, with no shell.

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use overtake_array::EngineError;

use crate::failure;

/// So much of what a program said is quoted in a message.
const QUOTED_CHARACTERS: usize = 200;

#[derive(Clone, Default)]
pub struct Invocation {
    pub words: Vec<OsString>,
    /// Where it runs, if not here.
    pub directory: Option<PathBuf>,
    pub environment: Vec<(&'static str, OsString)>,
}

pub struct Said {
    pub output: Vec<u8>,
    pub errors: String,
}

impl Invocation {
    /// A program that prints more than `most_bytes` loses its pipe, and fails.
    pub fn run(&self, most_bytes: u64) -> Result<Said, EngineError> {
        let attempt = || -> io::Result<_> {
            let mut errors = tempfile::tempfile()?;
            let mut command = Command::new(&self.words[0]);
            command.args(&self.words[1..]).envs(self.environment.iter().cloned());
            self.directory.iter().for_each(|directory| _ = command.current_dir(directory));
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.try_clone()?);
            let mut child = command.spawn()?;
            let mut output = Vec::new();
            child
                .stdout
                .take()
                .map(|pipe| pipe.take(most_bytes).read_to_end(&mut output))
                .transpose()?;
            let status = child.wait()?;
            let mut said = Vec::new();
            errors.rewind()?;
            errors.take(1 << 20).read_to_end(&mut said)?;
            Ok((status, Said { output, errors: String::from_utf8_lossy(&said).into_owned() }))
        };
        match attempt() {
            Ok((status, said)) if status.success() => Ok(said),
            Ok((status, said)) => {
                let last = said.errors.lines().rfind(|line| !line.trim().is_empty());
                let last =
                    last.map(|line| format!(", and said {}", quoted(line))).unwrap_or_default();
                Err(self.failure(&format!("it failed ({status}){last}")))
            }
            Err(error) => Err(self.failure(&format!("it cannot be run: {}", error.kind()))),
        }
    }

    /// The problem, and then the command as it could be typed.
    pub fn failure(&self, problem: &str) -> EngineError {
        let words: Vec<_> = self.words.iter().map(|word| word.to_string_lossy()).collect();
        let typed = shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default();
        failure(format!("{problem}. The command was `{typed}`"))
    }
}

pub fn quoted(text: &str) -> String {
    let text = text.trim();
    let cut = if text.chars().nth(QUOTED_CHARACTERS).is_some() { " …" } else { "" };
    format!("{:?}", format!("{text:.QUOTED_CHARACTERS$}{cut}"))
}
