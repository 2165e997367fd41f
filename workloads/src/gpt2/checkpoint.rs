//! GPT-2's tensors in a Hugging Face folder.

use std::path::{Path, PathBuf};

use overtake_array::{Array, Port, Program, WorkloadError};
use overtake_files::{ArrayFile, Stored};

use super::config::Config;
use crate::hugging_face::{self, CONFIG};
use crate::training::is_moment;
use crate::weights::{fitting, refusal};

pub(super) struct Checkpoint {
    folder: PathBuf,
    files: Vec<ArrayFile>,
    tied: bool,
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<(Config, Self), WorkloadError> {
        let (config, files) = hugging_face::open(folder, Config::new)?;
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
