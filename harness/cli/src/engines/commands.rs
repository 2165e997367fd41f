//! Users' own engines: `--engine-command`, `--command`, and X_eTaL's tools.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use overtake_array::EngineRole;
use overtake_command::{Card, Definition, Template, Tool};
use overtake_device::Chosen;
use overtake_measure::worker::{ColdSetup, EngineKind, EngineSpec};

/// `NAME=COMMAND`, as it was typed.
#[derive(Clone, Debug)]
pub struct Given {
    pub name: String,
    words: Vec<String>,
    /// `None` for a program that speaks the worker protocol.
    pub definition: Option<Definition>,
    /// Where it runs, if not here.
    pub directory: Option<PathBuf>,
}

fn split(text: &str) -> Result<(&str, Vec<String>), String> {
    let (name, command) = text.split_once('=').ok_or("write it as NAME=COMMAND")?;
    let words = shlex::split(command).filter(|words| !words.is_empty());
    Ok((name, words.ok_or("the command is empty, or has an unclosed quote")?))
}

impl Given {
    fn new(name: &str, words: Vec<String>, definition: Option<Definition>) -> Result<Self, String> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.is_empty() || !name.chars().all(plain) {
            return Err("a name has only letters, digits, `-`, `_` and `.`".to_owned());
        }
        Ok(Self { name: name.to_owned(), words, definition, directory: None })
    }

    pub fn worker(text: &str) -> Result<Self, String> {
        let (name, words) = split(text)?;
        Self::new(name, words, None)
    }

    /// A role may follow the name. Under a tool's name, a command with no placeholder is that tool.
    pub fn command(text: &str) -> Result<Self, String> {
        let (name, words) = split(text)?;
        let (name, role) =
            name.split_once(':').map_or((name, None), |(name, role)| (name, Some(role)));
        let template = Template::new(&words)?;
        let tool = Tool::named(name).filter(|_| !template.has_placeholders());
        let role = match (role, tool) {
            (None, tool) => tool.map_or(EngineRole::Tuned, Tool::role),
            (Some(_), Some(_)) => return Err(format!("{name} has a role of its own")),
            (Some("tuned"), _) => EngineRole::Tuned,
            (Some("device"), _) => EngineRole::Device,
            (Some("reference"), _) => EngineRole::Reference,
            _ => return Err("a role is tuned, device or reference".to_owned()),
        };
        Self::new(name, words, Some(Definition { template, tool, role, card: None }))
    }

    /// As it is found on the path.
    pub fn tool(tool: Tool) -> Option<Self> {
        Self::command(&format!("{}={}", tool.name(), tool.program())).ok()
    }

    /// The same engine with the words of another, which may have been parsed as a worker.
    pub fn with_words_of(&self, other: &Self) -> Result<Self, String> {
        let mut changed = Self { words: other.words.clone(), ..self.clone() };
        if let Some(definition) = &mut changed.definition {
            definition.template = Template::new(&other.words)?;
            definition.tool = definition.tool.filter(|_| !definition.template.has_placeholders());
        }
        Ok(changed)
    }

    pub fn is_on_device(&self) -> bool {
        self.definition.as_ref().is_some_and(|definition| definition.role == EngineRole::Device)
    }

    /// Mojo finds a device of its own.
    pub fn needs_opencl(&self) -> bool {
        self.is_on_device() && self.name != Tool::XetalGpuMojo.name()
    }

    pub fn definition_on(&self, device: Option<&Chosen>) -> Option<Definition> {
        let card = device.map(|Chosen { index, facts, .. }| Card {
            index: *index,
            name: facts.name.clone(),
            kind: facts.kind,
        });
        Some(Definition { card, ..self.definition.clone()? })
    }

    /// `binary` is this program, which is a command's worker.
    pub fn spec(&self, binary: &Path, device: Option<&Chosen>) -> EngineSpec {
        let (kind, command) = match self.definition_on(device) {
            None => (EngineKind::Foreign, self.words.iter().map(OsString::from).collect()),
            Some(definition) => {
                let kind = definition.tool.map_or(EngineKind::Command, |_| EngineKind::Tool);
                let json = serde_json::to_string(&definition).unwrap_or_default();
                let words = ["worker", "command", "--definition", &json].map(OsString::from);
                (kind, [binary.into()].into_iter().chain(words).collect())
            }
        };
        let name = self.name.clone();
        EngineSpec {
            name,
            command,
            environment: Default::default(),
            directory: self.directory.clone(),
            kind,
            cold_setup: ColdSetup::IfInTime,
        }
    }
}
