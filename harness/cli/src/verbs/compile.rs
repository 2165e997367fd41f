//! `bench compile`: one of the processes that fill the kernel cache before a run.

use std::path::PathBuf;

use overtake_measure::Refusal;

use crate::engines::compile_claimed;
use crate::{Outcome, Status};

#[derive(clap::Args)]
pub struct Args {
    /// The folder that holds the list of sources
    folder: PathBuf,
    /// The device, as `bench devices` counts them
    #[arg(long)]
    index: usize,
}

pub fn run(args: &Args) -> Outcome {
    compile_claimed(args.index, &args.folder).map_err(|error| Refusal(error.to_string()))?;
    Ok(Status::Done)
}
