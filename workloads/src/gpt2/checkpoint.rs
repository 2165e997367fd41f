//! A Hugging Face folder: its configuration, and its tensors in one file or in shards.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use overtake_array::{Array, Port, Program, WorkloadError};
use overtake_files::{ArrayFile, Stored};
use serde_json::Value;

use super::config::Config;
use crate::training::is_moment;
use crate::weights::{fitting, refusal};

const CONFIG: &str = "config.json";
const WHOLE: &str = "model.safetensors";
const SHARDS: &str = "model.safetensors.index.json";

/// Real ones have some kilobytes.
const LONGEST_JSON: u64 = 16 << 20;

pub(super) struct Checkpoint {
    folder: PathBuf,
    files: Vec<ArrayFile>,
    tied: bool,
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<(Config, Self), WorkloadError> {
        if !folder.is_dir() {
            return Err(refusal(
                folder,
                &format!("it is no folder; name the one that holds {CONFIG}"),
            ));
        }
        let within = |name: &str, problem: String| refusal(folder, &format!("{name}: {problem}"));
        let config = json(&folder.join(CONFIG)).and_then(|json| Config::new(&json));
        let config = config.map_err(|problem| within(CONFIG, problem))?;
        let names = if folder.join(WHOLE).symlink_metadata().is_ok() {
            BTreeSet::from([WHOLE.to_owned()])
        } else if folder.join(SHARDS).exists() {
            shards(&folder.join(SHARDS)).map_err(|problem| within(SHARDS, problem))?
        } else {
            return Err(refusal(
                folder,
                &format!("it has no {WHOLE}, the only format that is read"),
            ));
        };
        let files = names.iter().map(|name| {
            ArrayFile::open(&folder.join(name)).map_err(|problem| within(name, problem))
        });
        let files = files.collect::<Result<_, _>>()?;
        let tied = config.tied;
        Ok((config, Self { folder: folder.to_owned(), files, tied }))
    }

    /// Refuses a checkpoint that lacks one of the program's residents. Reads only headers.
    pub fn require(&self, program: &Program) -> Result<(), WorkloadError> {
        program.residents().iter().try_for_each(|port| self.find(port).map(drop))
    }

    pub fn read(&self, program: &Program) -> Result<Vec<Array>, WorkloadError> {
        let read = |port: &Port| {
            if is_moment(port) {
                return Ok(port.zeros());
            }
            let unusable = |problem| refusal(&self.folder, &format!("{}: {problem}", port.name));
            self.find(port)?.read(port.dtype).map_err(unusable)
        };
        program.residents().iter().map(read).collect()
    }

    /// A model saved with its head has `transformer.` before the other names, and may keep a tied
    /// embedding under the head's name alone.
    fn find(&self, port: &Port) -> Result<Stored, WorkloadError> {
        let mut names = vec![port.name.clone(), format!("transformer.{}", port.name)];
        names.extend((self.tied && port.name == "wte.weight").then(|| "lm_head.weight".to_owned()));
        let found = names.iter().find_map(|name| self.files.iter().find_map(|file| file.get(name)));
        fitting(found, port).map_err(|problem| {
            refusal(
                &self.folder,
                &format!("{problem}, so it is not the GPT-2 that {CONFIG} describes"),
            )
        })
    }
}

fn shards(path: &Path) -> Result<BTreeSet<String>, String> {
    let json = json(path)?;
    let files = json["weight_map"].as_object().ok_or("it has no weight_map")?.values();
    let name = |file: &Value| match file.as_str() {
        Some(name) if !name.contains('/') => Ok(name.to_owned()),
        _ => Err(format!("{file} is not the name of a file in the folder")),
    };
    files.map(name).collect()
}

fn json(path: &Path) -> Result<Value, String> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(LONGEST_JSON).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read it: {error}"))? as u64 == LONGEST_JSON {
        return Err("it is longer than the limit, 16 MiB".to_owned());
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(text).map_err(|error| format!("it is not JSON in UTF-8 ({error})"))
}
