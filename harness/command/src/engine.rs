//! A command as an engine.

use std::path::{Path, PathBuf};

use overtake_array::{
    Array, Device, DeviceKind, Engine, EngineError, EngineRole, HostMemory, Identity, Program,
    Schedule, Session,
};
use overtake_worker::protocol::SCRATCH_VARIABLE;
use serde::{Deserialize, Serialize};

use crate::process::Invocation;
use crate::session::CommandSession;
use crate::template::Facts;
use crate::{Template, Tool, failure};

/// What the command line says of a command. Its worker gets it as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    /// For a tool, only its program and any further flags.
    pub template: Template,
    pub tool: Option<Tool>,
    pub role: EngineRole,
    /// The device of the run.
    pub card: Option<Card>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    /// Its place in the list of OpenCL devices.
    pub index: usize,
    pub name: String,
    pub kind: DeviceKind,
}

impl Definition {
    /// Refuses a program that it could not be given, before anything runs. `source` and `function` are
    /// the workload's.
    pub fn require_fit(
        &self,
        program: &Program,
        source: Option<&Path>,
        function: Option<&str>,
    ) -> Result<(), String> {
        if !program.updates().is_empty() {
            return Err(
                "this workload keeps state between calls, which a command cannot".to_owned()
            );
        }
        let facts = self.facts(source, function);
        self.tool.map_or_else(
            || self.template.fill(program, &facts, Path::new("")).map(drop),
            |_| Ok(()),
        )
    }

    fn facts(&self, source: Option<&Path>, function: Option<&str>) -> Facts {
        Facts {
            source: source.map(Into::into),
            function: function.map(str::to_owned),
            device: self.card.as_ref().map(|card| format!("opencl:{}", card.index)),
        }
    }
}

pub struct CommandEngine {
    definition: Definition,
    driver: Option<PathBuf>,
}

impl CommandEngine {
    pub fn new(mut definition: Definition) -> Result<Self, EngineError> {
        if let Some(tool) = definition.tool {
            definition.card = tool.find_card(&definition)?;
        }
        Ok(Self { definition, driver: None })
    }
}

impl Engine for CommandEngine {
    fn identity(&self) -> Identity {
        let Definition { template, tool, role, card } = &self.definition;
        let program = PathBuf::from(&template.plain_words()[0]);
        let mut identity = Identity::default();
        // A record holds no path.
        identity.library =
            format!("the command {}", program.file_name().unwrap_or_default().display());
        identity.role = Some(*role);
        identity.runs_command = true;
        identity.splits_calls = tool.is_some_and(Tool::is_on_device);
        let card = card.as_ref().filter(|_| *role == EngineRole::Device);
        identity.device = card.map(|card| Device::new(&card.name, card.kind, HostMemory::Pageable));
        let formats: &[(&str, &str)] = match tool {
            Some(Tool::Xetal) => &[("f32", "f64"), ("f64", "f64")],
            Some(_) => &[("f64", "f64")],
            None => &[("f16", "f16"), ("f64", "f64")],
        };
        identity.formats =
            formats.iter().map(|&(name, words)| (name.into(), words.into())).collect();
        identity
    }

    /// What the command itself will take is unknown.
    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        let cost = program.cost();
        Ok(cost.fresh_bytes + cost.output_bytes + cost.resident_bytes)
    }

    fn take_driver(&mut self, folder: PathBuf) {
        self.driver = Some(folder);
    }

    fn open(
        &mut self,
        program: &Program,
        residents: &[&[u8]],
        _schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        let scratch =
            std::env::var_os(SCRATCH_VARIABLE).map_or_else(std::env::temp_dir, PathBuf::from);
        let folder = tempfile::tempdir_in(scratch).map_err(failure)?;
        let (invocation, files) = match (self.definition.tool, &self.driver) {
            (Some(tool), Some(driver)) => {
                tool.prepare(&self.definition, program, driver, folder.path())?
            }
            (Some(_), None) => return Err(failure("it was given no program in X_eTaL")),
            (None, _) => {
                let source = overtake_worker::source_file();
                let facts = self
                    .definition
                    .facts(source.as_deref(), overtake_worker::function().as_deref());
                let (words, files) = self
                    .definition
                    .template
                    .fill(program, &facts, folder.path())
                    .map_err(failure)?;
                (Invocation { words, ..Invocation::default() }, files)
            }
        };
        let ports = program.residents();
        for file in &files.residents {
            let array =
                |&at: &usize| Array::from_bytes(ports[at].dtype, &ports[at].shape, residents[at]);
            let arrays: Vec<Array> = file.arrays.iter().map(array).collect();
            let names = file.arrays.iter().map(|&at| ports[at].name.as_str());
            file.write(&names.zip(&arrays).collect::<Vec<_>>())?;
        }
        let method = match self.definition.tool {
            Some(Tool::Xetal) => "a process, in f64",
            Some(Tool::XetalGpuMojo) => "a process, with its transfers under other",
            _ => "a process",
        };
        Ok(Box::new(CommandSession::new(program, invocation, files, folder, method)))
    }
}
