//! A Hugging Face folder: its configuration, and its tensors in one file or in shards.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use overtake_array::WorkloadError;
use overtake_files::ArrayFile;
use serde_json::Value;

use crate::weights::refusal;

pub(crate) const CONFIG: &str = "config.json";
const WHOLE: &str = "model.safetensors";
const SHARDS: &str = "model.safetensors.index.json";

/// Real ones have some kilobytes.
const LONGEST_JSON: u64 = 16 << 20;

/// A program holds every layer's operations, so a mistyped count must not be built.
pub(crate) const MOST_LAYERS: usize = 256;

/// What `config` makes of its configuration, and its files of tensors.
pub(crate) fn open<T>(
    folder: &Path,
    config: impl FnOnce(&Value) -> Result<T, String>,
) -> Result<(T, Vec<ArrayFile>), WorkloadError> {
    if !folder.is_dir() {
        return Err(refusal(folder, &format!("it is no folder; name the one that holds {CONFIG}")));
    }
    let within = |name: &str, problem: String| refusal(folder, &format!("{name}: {problem}"));
    let config = json(&folder.join(CONFIG)).and_then(|json| config(&json));
    let config = config.map_err(|problem| within(CONFIG, problem))?;
    let names = if folder.join(WHOLE).symlink_metadata().is_ok() {
        BTreeSet::from([WHOLE.to_owned()])
    } else if folder.join(SHARDS).exists() {
        shards(&folder.join(SHARDS)).map_err(|problem| within(SHARDS, problem))?
    } else {
        return Err(refusal(folder, &format!("it has no {WHOLE}, the only format that is read")));
    };
    let files = names
        .iter()
        .map(|name| ArrayFile::open(&folder.join(name)).map_err(|problem| within(name, problem)));
    Ok((config, files.collect::<Result<_, _>>()?))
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

/// The first of `names` that is present and not null.
pub(crate) fn field<T>(
    json: &Value,
    names: &[&str],
    default: T,
    wanted: &str,
    read: impl Fn(&Value) -> Option<T>,
) -> Result<T, String> {
    match names.iter().find(|&&name| !json[name].is_null()) {
        Some(&name) => read(&json[name])
            .ok_or_else(|| format!("its {name} is {}, and must be {wanted}", json[name])),
        None => Ok(default),
    }
}
