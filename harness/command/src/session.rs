//! One program on a command: writing its inputs, running it, and reading what it printed or wrote.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Instant;

use overtake_array::{Array, EngineError, Port, Program, Session, Setup, Split, text};
use overtake_files::{Stored, parse_text, write_npy, write_npz, write_text, write_xta};
use tempfile::TempDir;

use crate::process::{Invocation, Said, quoted};
use crate::{failure, tools};

/// X_eTaL writes a Float with no exponent, so one may be this long. Remarks get some room too.
const BYTES_PER_NUMBER: u64 = 400;
const SPARE_BYTES: u64 = 1 << 26;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Npy,
    Npz,
    Xta,
    Text,
}

impl Format {
    pub fn of(ending: &str) -> Option<Self> {
        [Self::Npy, Self::Npz, Self::Xta, Self::Text].into_iter().find(|f| f.ending() == ending)
    }

    pub fn ending(self) -> &'static str {
        match self {
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::Xta => "xta",
            Self::Text => "txt",
        }
    }
}

pub struct ArrayFile {
    pub path: PathBuf,
    pub format: Format,
    /// By their places among the program's arrays of that kind. Only an `.npz` holds several.
    pub arrays: Vec<usize>,
}

#[derive(Default)]
pub struct Files {
    pub inputs: Vec<ArrayFile>,
    /// With none, the outputs are what the command prints.
    pub outputs: Vec<ArrayFile>,
    pub residents: Vec<ArrayFile>,
}

impl ArrayFile {
    pub fn write(&self, named: &[(&str, &Array)]) -> Result<(), EngineError> {
        let attempt = || -> io::Result<()> {
            let mut file = BufWriter::new(std::fs::File::create(&self.path)?);
            match self.format {
                Format::Npy => write_npy(&mut file, named[0].1),
                Format::Npz => write_npz(&mut file, named.iter().copied()),
                Format::Xta => write_xta(&mut file, named[0].1),
                Format::Text => write_text(&mut file, named[0].1),
            }?;
            file.flush()
        };
        attempt().map_err(|error| failure(format!("cannot write a file for the command: {error}")))
    }
}

pub struct CommandSession {
    invocation: Invocation,
    files: Files,
    fresh: Vec<Port>,
    inputs: Vec<Array>,
    results: Vec<Port>,
    outputs: Vec<Array>,
    /// Of the latest call.
    printed: Vec<u8>,
    method: String,
    _folder: TempDir,
}

impl CommandSession {
    /// `folder` is removed with the session.
    pub fn new(
        program: &Program,
        invocation: Invocation,
        files: Files,
        folder: TempDir,
        method: &str,
    ) -> Self {
        let fresh = program.fresh();
        let results = program.outputs();
        let inputs = fresh.iter().map(Port::zeros).collect();
        let outputs = results.iter().map(Port::zeros).collect();
        let method = method.to_owned();
        Self {
            invocation,
            files,
            fresh,
            inputs,
            results,
            outputs,
            printed: Vec::new(),
            method,
            _folder: folder,
        }
    }

    fn run(&mut self) -> Result<String, EngineError> {
        let most = SPARE_BYTES + BYTES_PER_NUMBER * self.numbers() as u64;
        let Said { output, errors } = self.invocation.run(most)?;
        self.printed = output;
        Ok(errors)
    }

    fn numbers(&self) -> usize {
        self.results.iter().map(count).sum()
    }

    /// The outputs follow each other, and how the lines break does not matter.
    fn read_printed(&mut self) -> Result<(), String> {
        let printed = String::from_utf8_lossy(&self.printed);
        let mut rest = &*printed;
        let all = parse_text(rest)?;
        if all.count() != self.numbers() {
            let has = text::counted(all.count() as u64, "number");
            return Err(format!(
                "it has {has}, and the outputs have {}",
                text::count(self.numbers() as u64)
            ));
        }
        if let ([port], [output]) = (&self.results[..], &mut self.outputs[..]) {
            return fitted(all, port).map(|array| *output = array);
        }
        // Each is parsed alone, so that an integer is not rounded for the reals beside it.
        for (port, output) in self.results.iter().zip(&mut self.outputs) {
            let (own, after) = overtake_files::split_text(rest, count(port));
            *output = fitted(parse_text(own)?, port)?;
            rest = after;
        }
        Ok(())
    }

    fn read_written(&mut self) -> Result<(), String> {
        for file in &self.files.outputs {
            let opened = overtake_files::ArrayFile::open(&file.path)?;
            for &index in &file.arrays {
                let port = &self.results[index];
                let only = || opened.only().filter(|_| file.arrays.len() == 1);
                let absent = || format!("it holds {:?}, and no {}", opened.names(), port.name);
                self.outputs[index] =
                    fitted(opened.get(&port.name).or_else(only).ok_or_else(absent)??, port)?;
            }
        }
        Ok(())
    }
}

fn count(port: &Port) -> usize {
    port.shape.iter().product()
}

/// Axes of length 1 do not count, and neither does the shape of text or of a flat array.
fn fitted(stored: Stored, port: &Port) -> Result<Array, String> {
    let long = |shape: &[usize]| shape.iter().copied().filter(|&n| n != 1).collect::<Vec<_>>();
    let stored = stored.preferring(&port.shape);
    if long(stored.shape()) != long(&port.shape) && stored.shape() != [count(port)] {
        return Err(format!(
            "its shape is {:?}, and {} is {:?}",
            stored.shape(),
            port.name,
            port.shape
        ));
    }
    Ok(Array::from_bytes(port.dtype, &port.shape, stored.read(port.dtype)?.bytes()))
}

impl Session for CommandSession {
    fn input(&mut self, index: usize) -> &mut [u8] {
        self.inputs[index].bytes_mut()
    }

    fn output(&mut self, index: usize) -> &mut [u8] {
        self.outputs[index].bytes_mut()
    }

    fn write_inputs(&mut self) -> Result<(), EngineError> {
        // The last call's answer must not pass for this one's.
        self.files.outputs.iter().for_each(|file| _ = std::fs::remove_file(&file.path));
        self.files.inputs.iter().try_for_each(|file| {
            let named =
                file.arrays.iter().map(|&at| (self.fresh[at].name.as_str(), &self.inputs[at]));
            file.write(&named.collect::<Vec<_>>())
        })
    }

    fn call(&mut self) -> Result<(), EngineError> {
        self.run().map(drop)
    }

    fn split_call(&mut self) -> Result<Option<Split>, EngineError> {
        let start = Instant::now();
        let errors = self.run()?;
        Ok(tools::phases(&errors, start.elapsed()))
    }

    fn read_outputs(&mut self) -> Result<(), EngineError> {
        let outcome = if self.files.outputs.is_empty() {
            self.read_printed().map_err(|problem| {
                let printed = quoted(&String::from_utf8_lossy(&self.printed));
                format!("what it printed is not the answer: {problem}. It printed {printed}")
            })
        } else {
            self.read_written().map_err(|problem| format!("its file is not the answer: {problem}"))
        };
        outcome.map_err(|problem| self.invocation.failure(&problem))
    }

    fn reset(&mut self, _residents: &[&[u8]]) -> Result<(), EngineError> {
        Err(failure("a command keeps no state between calls"))
    }

    fn setup(&self) -> Setup {
        let mut setup = Setup::default();
        setup.method = Some(self.method.clone());
        setup
    }
}
