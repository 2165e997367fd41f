//! A kernel's source, and one launch of it.

use std::sync::Arc;

use overtake_array::Precision;
use overtake_plan::BufferId;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::library::{TEMPLATES_HASH, Template};

/// In every block, as in `threads.mojo`.
pub(crate) const THREADS: usize = 256;

/// Stands for a kernel's name in its own text, until that is hashed.
pub(super) const NAME: &str = "$NAME";

/// Its sizes and constants are arguments, so many stages share it.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its template's function, and the hash of its source.
    pub name: String,
    /// f32 or f64.
    pub(crate) real: Precision,
    pub(super) templates: &'static [Template],
    parts: Arc<Parts>,
}

#[derive(Debug)]
pub(super) struct Parts {
    /// The stage's struct, if it has one.
    pub definition: String,
    pub parameters: Vec<String>,
    pub numbers: usize,
    /// The statements of the kernel's function.
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: Kernel,
    pub stage: usize,
    pub buffers: Vec<BufferId>,
    /// The first two are its first block, and how many it has.
    pub numbers: Vec<u32>,
    /// How its threads share the work.
    pub words: String,
}

impl Launch {
    pub fn blocks(&self) -> usize {
        self.numbers[1] as usize
    }
}

impl Kernel {
    pub(super) fn new(
        function: &str,
        real: Precision,
        templates: &'static [Template],
        parts: Parts,
    ) -> Self {
        let hash = xxh3_64_with_seed(format!("{real}{parts:?}").as_bytes(), *TEMPLATES_HASH);
        Self { name: format!("{function}_{hash:016x}"), real, templates, parts: Arc::new(parts) }
    }

    /// Its own part of a library, around one of the templates for an entry.
    pub(super) fn text(&self, entry: &str) -> String {
        let Parts { definition, parameters, numbers, body } = &*self.parts;
        let each = |spell: &dyn Fn(usize) -> String| {
            (0..parameters.len()).map(spell).collect::<Vec<_>>().join(", ")
        };
        let entry = entry
            .replace("$PARAMETERS", &each(&|nth| format!("{}: Bytes", parameters[nth])))
            .replace("$BUFFERS", &each(&|nth| format!("it.buffer({nth})")))
            .replace("$ADDRESSES", &each(&|nth| format!("it.address({nth})")))
            .replace("$COUNT", &numbers.to_string())
            .replace("$BODY", body);
        [definition.as_str(), &entry].concat().replace(NAME, &self.name)
    }
}

/// The statements that make a `call` for each of a launch's blocks.
pub(super) fn for_each_block(call: &str) -> String {
    format!("    for block in blocks(n[0], n[1]):\n        {call}\n")
}

/// A launch of one of the functions in `utilities.mojo`.
pub(crate) fn utility(
    function: &str,
    buffers: &[&str],
    blocks: usize,
    arguments: &[(&str, u32)],
) -> Launch {
    let mut numbers = vec![0, blocks as u32];
    let mut call = format!("{function}(block");
    call.extend(buffers.iter().map(|name| format!(", {{{name}}}")));
    for (name, value) in arguments {
        call += &format!(", {name}=n[{}]", numbers.len());
        numbers.push(*value);
    }
    let parts = Parts {
        definition: String::new(),
        parameters: buffers.iter().map(|&name| name.to_owned()).collect(),
        numbers: numbers.len(),
        body: for_each_block(&(call + ")")),
    };
    let kernel = Kernel::new(function, Precision::F32, &[Template::Utilities], parts);
    Launch { kernel, stage: 0, buffers: Vec::new(), numbers, words: String::new() }
}
