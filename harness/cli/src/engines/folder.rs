//! `--dir` and `--machine`.

use std::path::PathBuf;

use overtake_device::{Chosen, MachineFolder};
use overtake_measure::Refusal;

use crate::output;

/// Tells a worker its machine file. An older `bench` ignores it, as it would not a flag.
pub const MACHINE_VARIABLE: &str = "OVERTAKE_MACHINE_FILE";

#[derive(Clone, clap::Args)]
pub struct FolderFlags {
    /// The machine's name, for its runs and its file in machines/ [default: from the device's name]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    machine: Option<String>,
    /// The folder that holds results/ and machines/
    #[arg(long, default_value = ".")]
    pub dir: PathBuf,
}

impl FolderFlags {
    pub fn machines(&self) -> MachineFolder<'_> {
        MachineFolder { dir: &self.dir, machine: self.machine.as_deref() }
    }

    /// Gives each device its machine file, and the facts that the file states.
    pub fn attach_files(&self, devices: &mut [Chosen]) -> Result<(), Refusal> {
        self.machines().attach_files(devices, output::notice).map_err(Refusal)
    }
}
