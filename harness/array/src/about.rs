//! How a workload describes itself to the command line and to the record.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::Point;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct About {
    pub name: String,
    /// Raised whenever the program or its inputs change, since times stop being comparable.
    pub version: u32,
    /// What a call handles, in the plural: states, pictures, queries, tokens.
    pub unit: String,
    pub summary: String,
    /// The sizes that can be swept. Where several are, the crossover runs along the first that
    /// the user gave.
    pub flags: Vec<Flag>,
    pub settings: Vec<Setting>,
    /// The awkward sizes at which `bench check` compares the engines.
    pub awkward: Vec<Point>,
    /// What the residents are, where a reader could mistake them: random, or a user's own. It goes
    /// into the record, so it names no path.
    pub data: Option<String>,
    /// The ONNX file that it was read from, which a peer may run as it is.
    #[doc(hidden)]
    pub model: Option<PathBuf>,
    /// The X_eTaL file that it was read from, and the function there, unless it is the top level.
    #[doc(hidden)]
    pub source: Option<PathBuf>,
    #[doc(hidden)]
    pub function: Option<String>,
    /// The fresh inputs whose rows do not lie along their first axis, each with the axis that they do lie
    /// along. One without any goes whole to every call, and a file of inputs holds it once.
    #[doc(hidden)]
    pub batch_axes: BTreeMap<String, Option<usize>>,
    /// Whether its arrays have no batch axis. Its one point then has their first axis as its batch.
    #[doc(hidden)]
    pub is_unbatched: bool,
    /// Whether a run also measures each point in its [dense form](Point::DENSE_FORM).
    #[doc(hidden)]
    pub has_dense_form: bool,
}

impl About {
    pub fn new(name: &str, version: u32, unit: &str, summary: &str, flags: Vec<Flag>) -> Self {
        Self {
            name: name.into(),
            version,
            unit: unit.into(),
            summary: summary.into(),
            flags,
            settings: Vec::new(),
            awkward: Vec::new(),
            data: None,
            model: None,
            source: None,
            function: None,
            batch_axes: BTreeMap::new(),
            is_unbatched: false,
            has_dense_form: false,
        }
    }
}

/// A size that the command line sets or sweeps, such as `--batch`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Flag {
    pub name: String,
    pub help: String,
    /// The default sweep, as it would be typed. If empty, points lack the flag unless it is given.
    pub default: String,
    /// Sizes that any range containing them includes.
    pub landmarks: Vec<u64>,
    /// Whether it is the length of a row of the fresh inputs, which `--inputs` then decides.
    pub follows_inputs: bool,
    /// Whether the default is its only size, whatever is typed.
    #[doc(hidden)]
    pub is_fixed: bool,
    /// Whether it is a model's dimension, which is typed as `--dim NAME=SIZES`.
    #[doc(hidden)]
    pub is_dimension: bool,
    /// Whether it may be 0, as the depth of a cache may.
    #[doc(hidden)]
    pub may_be_zero: bool,
}

impl Flag {
    pub fn new(name: &str, help: &str, default: &str, landmarks: &[u64]) -> Self {
        Self {
            name: name.into(),
            help: help.into(),
            default: default.into(),
            landmarks: landmarks.to_vec(),
            follows_inputs: false,
            is_fixed: false,
            is_dimension: false,
            may_be_zero: false,
        }
    }

    pub fn batch(default: &str, landmarks: &[u64]) -> Self {
        Self::new(Point::BATCH, "Items in a call", default, landmarks)
    }

    /// How these sizes are given on the command line.
    #[doc(hidden)]
    pub fn typed(&self, sizes: &str) -> String {
        let name = &self.name;
        if self.is_dimension {
            format!("--dim {name}={sizes}")
        } else {
            format!("--{name} {sizes}")
        }
    }
}

/// A flag that takes text, such as a file's path, and is not swept.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setting {
    pub name: String,
    /// Stands for the text in help, as `FILE` does.
    pub placeholder: String,
    pub help: String,
    /// Whether there is nothing to measure without it. `bench check` still runs, on a stand-in.
    pub required: bool,
    /// Another setting that may be given in place of a required one.
    #[doc(hidden)]
    pub alternative: Option<String>,
    /// All that it may be, if it is one of a few words. `bench check` then tries each.
    pub choices: Vec<String>,
}

impl Setting {
    pub fn new(name: &str, placeholder: &str, help: &str) -> Self {
        Self {
            name: name.into(),
            placeholder: placeholder.into(),
            help: help.into(),
            required: false,
            alternative: None,
            choices: Vec::new(),
        }
    }
}
