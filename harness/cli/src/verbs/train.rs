//! `bench train`: many steps of a training workload on `blas`, to save its weights.

use std::path::PathBuf;

use overtake_array::{
    Array, Builder, Engine, Point, Port, Program, ProgramError, Schedule, SplitMix64, text,
};
use overtake_baselines::Blas;
use overtake_measure::Refusal;
use overtake_measure::arrays::Destination;
use overtake_workloads::OPTIMISER_PREFIX;

use crate::selection::{Choice, WorkloadFlags};
use crate::{Outcome, Status, output};

/// The loss is printed this often, at most.
const LINES: u64 = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: WorkloadFlags,
    /// train-step, cnn-train or gpt2-train
    workload: String,
    /// How many batches to train on
    #[arg(long, default_value_t = 1000, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    steps: u64,
    /// Your own inputs, a row per item; their batches are taken in order, over and over
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Save the weights as safetensors, or as .npz
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// Decides random batches
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
}

pub fn run(args: &Args) -> Outcome {
    let choice = args.selection.choose(&args.workload, args.inputs.as_deref())?;
    let point = args.point(&choice)?;
    let step = choice.workload.program(&point)?;
    if step.updates().is_empty() || step.outputs()[0].name != "loss" {
        let name = &args.workload;
        return Err(Refusal(format!(
            "{name} is no training step; use train-step, cnn-train or gpt2-train"
        )));
    }
    let batches = choice.inputs.as_ref().map(|file| file.rows() as u64 / point.batch());
    if batches == Some(0) {
        return Err(Refusal(format!(
            "--inputs has too few rows for --batch {}; lower it",
            point.batch()
        )));
    }
    let destination = Destination::new(&args.output)?;
    let program = giving_weights(&step).map_err(|error| Refusal(error.to_string()))?;
    let mut engine = Blas::default();
    let needed = engine.host_bytes(&program)? + 2 * program.cost().resident_bytes;
    let free = overtake_files::free_bytes();
    if needed > free {
        let [needed, free] = [needed, free].map(text::bytes);
        return Err(Refusal(format!(
            "it needs about {needed} of memory, and {free} is free; choose a smaller size"
        )));
    }
    let first = choice.workload.residents(&point)?;
    let bytes: Vec<&[u8]> = first.iter().map(Array::bytes).collect();
    let mut session = engine.open(&program, &bytes, &Schedule::default())?;
    drop(first);

    let ports = program.outputs();
    let mut batch: Vec<Array> = program.fresh().iter().map(Port::zeros).collect();
    let mut random = SplitMix64::new(args.seed);
    let mut losses = Vec::new();
    for done in 1..=args.steps {
        match choice.inputs.as_ref().zip(batches) {
            Some((file, batches)) => file.copy_batch(((done - 1) % batches) as usize, &mut batch),
            None => choice.workload.draw(&point, &mut random, &mut batch),
        }
        for (index, array) in batch.iter().enumerate() {
            session.input(index).copy_from_slice(array.bytes());
        }
        session.call()?;
        let loss = ports[0].dtype.read(session.output(0), 0);
        if !loss.is_finite() {
            output::error(&format!(
                "the loss is {loss} at step {}, so nothing is saved",
                text::count(done)
            ));
            return Ok(Status::Fault);
        }
        losses.push(loss);
        if done.is_multiple_of(args.steps.div_ceil(LINES)) || done == args.steps {
            let mean = losses.iter().sum::<f64>() / losses.len() as f64;
            output::print(&format!("step {}: loss {mean:.5}\n", text::count(done)))?;
            losses.clear();
        }
    }
    let weights = ports.iter().enumerate().skip(1);
    let weights = weights
        .map(|(index, port)| Array::from_bytes(port.dtype, &port.shape, session.output(index)));
    destination.write_named(&ports[1..], &weights.collect::<Vec<_>>())?;
    Ok(Status::Done)
}

impl Args {
    /// A size that was not given is that of the workload's scored steps, if it has any.
    fn point(&self, choice: &Choice) -> Result<Point, Refusal> {
        let scored = choice.workload.quiz().map(|quiz| quiz.point).unwrap_or_default();
        let is_follower = |flag: &str| self.inputs.is_some() && flag == "context";
        let untyped = scored
            .iter()
            .filter(|(flag, _)| !self.selection.sizes.contains_key(*flag) && !is_follower(flag));
        Ok(untyped.fold(choice.point()?, |point, (flag, size)| point.with(flag, size)))
    }
}

/// The same step, whose outputs are its loss and then each new weight.
fn giving_weights(step: &Program) -> Result<Program, ProgramError> {
    let mut b = Builder::with_precision(step.precision());
    step.nodes().iter().try_for_each(|node| b.push(node.op.clone()).map(drop))?;
    b.output("loss", step.outputs()[0].value)?;
    let residents = step.residents();
    for update in step.updates() {
        b.update(update.state, update.value)?;
        let weight = residents.iter().find(|port| port.value == update.state);
        if let Some(Port { name, .. }) =
            weight.filter(|port| !port.name.starts_with(OPTIMISER_PREFIX))
        {
            b.output(name, update.value)?;
        }
    }
    b.finish()
}
