//! What every workload offers: a program for each size, its inputs, and perhaps a score.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{About, Array, Program, ProgramError, SplitMix64};

/// A computation to measure. No engine knows one by name.
pub trait Workload {
    /// What it says may change with [`Workload::configure`].
    fn about(&self) -> About;

    /// Takes what was given for [`About::settings`], by name, before anything is measured.
    fn configure(&mut self, _given: &BTreeMap<String, OsString>) -> Result<(), WorkloadError> {
        Ok(())
    }

    /// Allocates nothing in proportion to the size, so that an impossible one can be refused.
    fn program(&self, point: &Point) -> Result<Program, WorkloadError>;

    /// The contents of [`Program::residents`], in order. They depend on the batch only if their
    /// shapes do, and are then made once for all batches.
    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError>;

    /// Overwrites `inputs`, shaped as [`Program::fresh`], with one valid random batch.
    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [Array]);

    /// How many of [`About::unit`] a call handles.
    fn items(&self, point: &Point) -> u64 {
        point.batch()
    }

    /// Untimed calls by which the workload scores its own quality.
    fn quiz(&self) -> Option<Quiz> {
        None
    }

    /// A call's outputs as a picture, where they are worth looking at.
    fn picture(&self, _outputs: &[Array]) -> Option<Picture> {
        None
    }

    /// How many of the first residents are the same at every point, as a large model's weights are. A
    /// run then makes and keeps them once.
    #[doc(hidden)]
    fn common_residents(&self) -> usize {
        0
    }

    /// [`Workload::residents`] from the `first` on.
    #[doc(hidden)]
    fn residents_from(&self, point: &Point, first: usize) -> Result<Vec<Array>, WorkloadError> {
        Ok(self.residents(point)?.into_iter().skip(first).collect())
    }

    /// Tells apart residents that depend on the batch although their shapes do not.
    #[doc(hidden)]
    fn residents_digest(&self, _point: &Point) -> u64 {
        0
    }

    /// By the program's values: the lines of source that each came from, if it has any source.
    #[doc(hidden)]
    fn origins(&self, _point: &Point) -> Vec<Vec<String>> {
        Vec::new()
    }

    /// What the user should know of how their source was read.
    #[doc(hidden)]
    fn notices(&self, _point: &Point) -> Vec<String> {
        Vec::new()
    }

    /// Writes a [`Driver`] into this folder.
    #[doc(hidden)]
    fn write_driver(&self, _point: &Point, _folder: &Path) -> Result<(), WorkloadError> {
        Err(WorkloadError::Invalid("it is not written in X_eTaL".to_owned()))
    }

    /// Refuses inputs on which the source's own language would stop, where an engine would wrap or
    /// clamp. They are these `rows`, in batches, or else random ones.
    #[doc(hidden)]
    fn rehearse(&self, _point: &Point, _rows: Option<&[Array]>) -> Result<(), WorkloadError> {
        Ok(())
    }
}

/// A folder with a program in X_eTaL that makes one call and prints its outputs. It reads each fresh
/// input, as Floats, from a file of text there.
#[doc(hidden)]
pub struct Driver;

impl Driver {
    pub const PROGRAM: &str = "driver.xtl";

    /// The variable that the input of this index is read into.
    pub fn input(index: usize) -> String {
        format!("overtakeInput{}", index + 1)
    }

    pub fn file(index: usize) -> String {
        format!("input{}.txt", index + 1)
    }
}

/// Shades of grey, row by row from the top.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Picture {
    pub width: usize,
    pub pixels: Vec<u8>,
}

impl Picture {
    pub fn new(width: usize, pixels: Vec<u8>) -> Self {
        Self { width, pixels }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WorkloadError {
    #[error(transparent)]
    Program(#[from] ProgramError),
    /// Flags that make no sense together, or unusable weights.
    #[error("{0}")]
    Invalid(String),
}

/// A value for each of a workload's flags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point(BTreeMap<String, u64>);

/// By its flags, but a dense form comes after every point of the workload's own.
impl Ord for Point {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.get(Self::DENSE_FORM), &self.0).cmp(&(other.get(Self::DENSE_FORM), &other.0))
    }
}

impl PartialOrd for Point {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Point {
    /// The name of the flag that counts the rows of a call's fresh inputs.
    pub const BATCH: &str = "batch";

    /// The flag of a point whose program is [unfused](Program::unfused).
    #[doc(hidden)]
    pub const UNFUSED: &str = "unfused";

    /// The flag of a point that is timed from the start of each engine's process to its answer.
    #[doc(hidden)]
    pub const WHOLE_RUN: &str = "whole-run";

    /// The flag of a point at which a sparse workload computes the same answers densely.
    #[doc(hidden)]
    pub const DENSE_FORM: &str = "dense-form";

    /// The flags that are no sizes, each with its words.
    #[doc(hidden)]
    pub const SWITCHES: [(&str, &str); 3] = [
        (Self::DENSE_FORM, "dense form"),
        (Self::UNFUSED, "unfused"),
        (Self::WHOLE_RUN, "whole runs"),
    ];

    #[doc(hidden)]
    pub fn is_switch(flag: &str) -> bool {
        Self::SWITCHES.iter().any(|&(switch, _)| switch == flag)
    }

    #[doc(hidden)]
    pub fn is_whole_run(&self) -> bool {
        self.get(Self::WHOLE_RUN).is_some()
    }

    #[must_use]
    pub fn with(mut self, flag: &str, value: u64) -> Self {
        self.0.insert(flag.to_owned(), value);
        self
    }

    #[must_use]
    pub fn without(mut self, flag: &str) -> Self {
        self.0.remove(flag);
        self
    }

    pub fn get(&self, flag: &str) -> Option<u64> {
        self.0.get(flag).copied()
    }

    /// 1 for a workload with no batch flag.
    pub fn batch(&self) -> u64 {
        self.get(Self::BATCH).unwrap_or(1)
    }

    /// Each flag and its value, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(flag, &value)| (flag.as_str(), value))
    }
}

impl<'a> FromIterator<(&'a str, u64)> for Point {
    fn from_iter<I: IntoIterator<Item = (&'a str, u64)>>(flags: I) -> Self {
        Self(flags.into_iter().map(|(flag, value)| (flag.to_owned(), value)).collect())
    }
}

impl std::fmt::Display for Point {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sizes = self.iter().filter(|(flag, _)| !Self::is_switch(flag));
        let sizes = sizes.map(|(flag, n)| format!("{flag} {}", crate::text::count(n)));
        let switches = Self::SWITCHES.into_iter().filter(|(flag, _)| self.get(flag).is_some());
        let parts = sizes.chain(switches.map(|(_, words)| words.to_owned()));
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}

type Marker = Box<dyn Fn(&[Array]) -> Vec<Score>>;

/// Inputs with known right answers.
#[non_exhaustive]
pub struct Quiz {
    pub point: Point,
    /// For a program with state, those of several calls in turn.
    pub inputs: Vec<Array>,
    /// Scores the outputs of the calls on `inputs`, which come in turn too.
    pub mark: Marker,
}

impl Quiz {
    pub fn new(
        point: Point,
        inputs: Vec<Array>,
        mark: impl Fn(&[Array]) -> Vec<Score> + 'static,
    ) -> Self {
        Self { point, inputs, mark: Box::new(mark) }
    }
}

/// Reads as "`right` of `of` `label`".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Score {
    pub label: String,
    pub right: u64,
    pub of: u64,
}

impl std::fmt::Display for Score {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use crate::text::count;
        write!(f, "{} of {} {}", count(self.right), count(self.of), self.label)
    }
}
