//! A command's words, with placeholders such as `{input.npy}`.

use std::ffi::OsString;
use std::path::Path;

use overtake_array::{Port, Program};
use serde::{Deserialize, Serialize};

use crate::session::{ArrayFile, Files, Format};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Template(Vec<Vec<Piece>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Piece {
    Text(String),
    /// What stands between the braces.
    Placeholder(String),
}

/// A word's pieces. Doubled braces stand for themselves.
fn pieces(mut word: &str) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    while let Some(at) = word.find(['{', '}']) {
        let (text, rest) = word.split_at(at);
        pieces.push(Piece::Text(text.to_owned()));
        word = match rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
            _ if rest.starts_with("{{") || rest.starts_with("}}") => {
                pieces.push(Piece::Text(rest[..1].to_owned()));
                &rest[2..]
            }
            Some((name, after)) => {
                pieces.push(Piece::Placeholder(name.to_owned()));
                after
            }
            None => {
                return Err("a brace has no partner; write {{ or }} for the brace itself".into());
            }
        };
    }
    pieces.push(Piece::Text(word.to_owned()));
    Ok(pieces)
}

/// What the placeholders that are no files stand for, where the run has them.
#[derive(Default)]
pub struct Facts {
    pub source: Option<OsString>,
    pub function: Option<String>,
    pub device: Option<String>,
}

impl Template {
    pub fn new(words: &[String]) -> Result<Self, String> {
        words.iter().map(|word| pieces(word)).collect::<Result<_, _>>().map(Self)
    }

    pub fn has_placeholders(&self) -> bool {
        self.0.iter().flatten().any(|piece| matches!(piece, Piece::Placeholder(_)))
    }

    /// Its words, where it has no placeholders.
    pub(crate) fn plain_words(&self) -> Vec<String> {
        let text = |piece: &Piece| {
            if let Piece::Text(text) = piece { text.clone() } else { String::new() }
        };
        self.0.iter().map(|word| word.iter().map(text).collect()).collect()
    }

    /// The command for a program whose arrays lie in `folder`, and the files that it names.
    pub(crate) fn fill(
        &self,
        program: &Program,
        facts: &Facts,
        folder: &Path,
    ) -> Result<(Vec<OsString>, Files), String> {
        let mut files = Files::default();
        let mut fill = |piece: &Piece| -> Result<OsString, String> {
            let name = match piece {
                Piece::Text(text) => return Ok(text.into()),
                Piece::Placeholder(name) => name.as_str(),
            };
            let batch = || program.fresh().first()?.shape.first().map(ToString::to_string);
            let fact = match name {
                "source" => facts.source.clone(),
                "function" => facts.function.clone().map(OsString::from),
                "device" => facts.device.clone().map(OsString::from),
                "batch" => batch().map(OsString::from),
                _ => return add_file(&mut files, name, program, folder),
            };
            fact.ok_or_else(|| format!("{{{name}}}: this run has no {name}"))
        };
        let words = self.0.iter().map(|word| word.iter().map(&mut fill).collect());
        let words = words.collect::<Result<_, _>>()?;
        let unnamed = |files: &[ArrayFile], ports: Vec<Port>| {
            let is_named = |at: &usize| files.iter().any(|file| file.arrays.contains(at));
            (0..ports.len()).find(|at| !is_named(at)).map(|at| ports[at].name.clone())
        };
        if let Some(name) = unnamed(&files.inputs, program.fresh()) {
            return Err(format!("it is not given the input {name}; add {{{name}.npy}}"));
        }
        match unnamed(&files.outputs, program.outputs()).filter(|_| !files.outputs.is_empty()) {
            Some(name) => Err(format!("it writes an output, but not {name}; add {{{name}.npy}}")),
            None => Ok((words, files)),
        }
    }
}

/// `placeholder` is an array's name, or a word for several, and then perhaps a format.
fn add_file(
    files: &mut Files,
    placeholder: &str,
    program: &Program,
    folder: &Path,
) -> Result<OsString, String> {
    let split = placeholder.rsplit_once('.');
    let split = split.and_then(|(name, ending)| Some((name, Format::of(ending)?)));
    let (name, format) = split.unwrap_or((placeholder, Format::Npy));
    let count = files.inputs.len() + files.outputs.len() + files.residents.len();
    let path = folder.join(format!("array{count}.{}", format.ending()));
    let mut kinds = [
        ("input", program.fresh(), &mut files.inputs),
        ("output", program.outputs(), &mut files.outputs),
        ("resident", program.residents(), &mut files.residents),
    ];
    let known = kinds.iter().flat_map(|(_, ports, _)| ports).map(|port| port.name.as_str());
    let known = known.collect::<Vec<_>>().join(", ");
    for (word, ports, list) in &mut kinds {
        let arrays: Vec<usize> = match ports.iter().position(|port| port.name == name) {
            Some(index) => vec![index],
            None if name.strip_suffix('s').unwrap_or(name) == *word => (0..ports.len()).collect(),
            None => continue,
        };
        if arrays.len() != 1 && format != Format::Npz {
            let count = arrays.len();
            return Err(format!(
                "{{{placeholder}}}: there are {count}; write {{{word}s.npz}}, or name one"
            ));
        }
        if let Some(same) = list.iter().find(|file| file.arrays == arrays && file.format == format)
        {
            return Ok(same.path.clone().into());
        }
        list.push(ArrayFile { path: path.clone(), format, arrays });
        return Ok(path.into());
    }
    Err(format!(
        "{{{placeholder}}} names nothing. The arrays are {known}; write {{{{ or }}}} for a brace itself"
    ))
}
