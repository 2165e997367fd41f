//! An ONNX file as a workload, and the flags that set its dimensions and its inputs' range.

use std::collections::BTreeMap;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches};
use overtake_measure::Refusal;
use overtake_source::onnx::{self, Model, Options};
use overtake_source::split_named;

use crate::{output, source};

/// A built-in workload has a flag of this name too, which takes sizes alone.
pub const DIM: &str = "dim";
pub const DIM_HELP: &str = "; or as NAME=SIZES, a named size of an ONNX model or an X_eTaL file";

pub const RANGE: &str = "range";

pub fn range_flag() -> Arg {
    let help = "Where an ONNX model's generated reals lie, for one input or all [default: -1..1]";
    let arg = Arg::new(RANGE).long(RANGE).value_name("[NAME=]LOW..HIGH").help(help);
    arg.action(ArgAction::Append).allow_hyphen_values(true)
}

pub fn is_onnx(name: &str) -> bool {
    source::ends_in(name, "onnx")
}

pub fn is_gguf(name: &str) -> bool {
    source::ends_in(name, "gguf")
}

/// What was typed for `--dim`: the sizes without a name, and those of each name.
pub fn dims(
    matches: &ArgMatches,
) -> Result<(Option<String>, BTreeMap<String, String>), clap::Error> {
    let mut plain = None;
    let mut named = BTreeMap::new();
    for text in matches.get_many::<String>(DIM).into_iter().flatten() {
        let (what, earlier) = match split_named(text) {
            (Some(name), sizes) => {
                (format!("--dim {name}"), named.insert(onnx::flag_name(name), sizes.to_owned()))
            }
            (None, _) => ("--dim".to_owned(), plain.replace(text.clone())),
        };
        if earlier.is_some() {
            let message = format!("{what} is given twice; list its sizes, as in 16,64\n");
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        }
    }
    Ok((plain, named))
}

pub fn open(name: &str, options: &Options) -> Result<Model, Refusal> {
    let model = Model::open(name.as_ref(), options).map_err(Refusal)?;
    model.notices().iter().for_each(|notice| output::notice(notice));
    Ok(model)
}

/// What to do with a Hugging Face folder that was given as a workload.
pub fn advice_on_folder(name: &str) -> Option<String> {
    let folder = Path::new(name);
    folder.join("config.json").is_file().then_some(())?;
    let quoted = |path: &Path| Some(shlex::try_quote(path.to_str()?).ok()?.into_owned());
    if ["llama", "mistral", "qwen2"].iter().any(|kind| config(folder)["model_type"] == *kind) {
        let folder = quoted(folder)?;
        return Some(format!(
            "{name} is a Hugging Face folder of a language model; measure it with:\n  \
             bench prefill --weights {folder}\n  bench generate --weights {folder}"
        ));
    }
    let exports = ["model.onnx", "onnx/model.onnx"].map(|file| folder.join(file));
    Some(match exports.iter().find(|file| file.is_file()) {
        Some(file) => {
            format!("{name} is a Hugging Face folder; name its ONNX file, {}", quoted(file)?)
        }
        None => format!(
            "{name} is a Hugging Face folder; export it to ONNX first, and name the .onnx file:\n  \
             optimum-cli export onnx --model {} --task {} {}",
            quoted(folder)?,
            task(folder),
            quoted(&folder.join("onnx"))?
        ),
    })
}

fn config(folder: &Path) -> serde_json::Value {
    let text = std::fs::read(folder.join("config.json")).unwrap_or_default();
    serde_json::from_slice(&text).unwrap_or_default()
}

/// Optimum cannot tell the task of a local folder, so it follows here from the model's class.
fn task(folder: &Path) -> &'static str {
    const TASKS: [(&str, &str); 9] = [
        ("ForCausalLM", "text-generation-with-past"),
        ("LMHeadModel", "text-generation-with-past"),
        ("WhisperFor", "automatic-speech-recognition-with-past"),
        ("ForConditionalGeneration", "text2text-generation-with-past"),
        ("ForSequenceClassification", "text-classification"),
        ("ForTokenClassification", "token-classification"),
        ("ForImageClassification", "image-classification"),
        ("ForMaskedLM", "fill-mask"),
        ("ForCTC", "automatic-speech-recognition"),
    ];
    let config = config(folder);
    let class = config["architectures"][0].as_str().unwrap_or_default();
    TASKS
        .iter()
        .find(|(mark, _)| class.contains(mark))
        .map_or("feature-extraction", |&(_, task)| task)
}
