//! `bench eval`: one checked call, to look at the answer.

use std::path::PathBuf;
use std::slice::from_ref;

use overtake_array::{Array, Point, Port, Precision, Quiz, SplitMix64, Workload, text};
use overtake_measure::arrays::Destination;
use overtake_measure::check::tolerance;
use overtake_measure::{MissingCell, MissingKind, REFERENCE, Refusal, SharedArrays};
use overtake_report::paragraph;
use overtake_source::xetal::Script;

use crate::engines::EngineFlags;
use crate::selection::{Choice, Opened, WorkloadFlags};
use crate::{Outcome, Status, output};

/// Whole rows are printed up to about this many numbers.
const SHOWN: usize = 300;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: WorkloadFlags,
    /// A name from `bench list`, an .onnx file, or an .xtl file, whose results are printed unless it is given inputs
    workload: String,
    /// The engine to call
    #[arg(long, default_value = REFERENCE, value_name = "NAME")]
    engine: String,
    #[command(flatten)]
    flags: EngineFlags,
    /// A row per item, as .npy, .npz, .xta, .fvecs, .txt or safetensors [default: the workload's scored inputs, or with a size, random ones]
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Save the first output as .npy, .xta or .txt, all of them as .npz, or a workload's pictures as .png
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Decides random inputs
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
}

pub fn run(args: &Args) -> Outcome {
    args.flags.require_suited(from_ref(&args.engine), from_ref(&args.workload))?;
    match args.selection.source.script(
        &args.workload,
        args.inputs.as_deref(),
        args.selection.precision(),
    )? {
        Some(script) => print_script(args, &script),
        None => call_workload(args),
    }
}

/// Outputs that cannot be checked are still shown, with a notice and their status. `fill` writes the inputs, once the engine is known to have room for them.
fn call(
    args: &Args,
    workload: &dyn Workload,
    point: &Point,
    fill: impl FnOnce(&mut Vec<Array>),
) -> Result<Result<(Vec<Array>, Status), Status>, Refusal> {
    let program = workload.program(point)?;
    let lineups = args.flags.lineups(from_ref(&args.engine), program.precision())?;
    args.flags.require_fit(&lineups[0], workload, point)?;
    lineups[0].build_for_mojo(&[(workload, vec![point.clone()])])?;
    let mut shared = SharedArrays::new(workload, args.flags.timeout)?;
    let call = || -> Result<(Vec<Array>, Status), MissingCell> {
        let mut worker = shared.spawn(&lineups[0].specs[0])?;
        let mut offer = shared.admit(&mut worker, &program, 1)?;
        let mut inputs: Vec<Array> = program.fresh().iter().map(Port::zeros).collect();
        fill(&mut inputs);
        workload.rehearse(point, Some(&inputs))?;
        let answer =
            offer.first(|schedule| shared.answer(&mut worker, point, schedule, &inputs))?;
        for dropped in &offer.dropped {
            output::notice(&format!("{}: {dropped}", super::at(&args.engine, point)));
        }
        match answer {
            (outputs, Ok(_)) => Ok((outputs, Status::Done)),
            (outputs, Err(missing)) if missing.kind == MissingKind::Unverifiable => {
                output::notice(&format!("{}: {missing}", super::at(&args.engine, point)));
                Ok((outputs, super::status(&missing)))
            }
            (_, Err(missing)) => Err(missing),
        }
    };
    Ok(call().map_err(|missing| {
        output::error(&format!("{}: {missing}", super::at(&args.engine, point)));
        super::status(&missing)
    }))
}

fn print_script(args: &Args, script: &Script) -> Outcome {
    let opened =
        Opened { workload: Box::new(script.clone()), precision: args.selection.precision() };
    let choice = args.selection.size(opened, None)?;
    let point = choice.point()?;
    let mut outputs = Vec::new();
    let mut status = Status::Done;
    let destination = args.output.as_deref().map(Destination::new).transpose()?;
    if destination.as_ref().is_some_and(Destination::takes_picture) {
        return Err(no_picture(args));
    }
    if script.needs_engine() || destination.is_some() {
        match call(args, &*choice.workload, &point, |_| {})? {
            Ok(computed) => (outputs, status) = computed,
            Err(status) => {
                if args.selection.precision() != Precision::F64 {
                    output::notice("X_eTaL computes in f64, as --precision f64 does");
                }
                return Ok(status);
            }
        }
    } else {
        args.flags.lineups(from_ref(&args.engine), args.selection.precision())?;
    }
    let (printed, notices) =
        script.print(&outputs, tolerance(args.selection.precision())).map_err(Refusal)?;
    if let Some(file) = destination {
        file.write(&choice.workload.program(&point)?.outputs(), &outputs)?;
    }
    output::print(&printed)?;
    notices.iter().for_each(|notice| output::notice(notice));
    Ok(status)
}

fn no_picture(args: &Args) -> Refusal {
    Refusal(format!("{} makes no pictures; save to .npy or .npz", args.workload))
}

/// The point of the one call, whose batch follows from where its inputs come from.
fn point_to_call(args: &Args, choice: &Choice, quiz: Option<&Quiz>) -> Result<Point, Refusal> {
    let point = choice.point()?;
    let about = choice.workload.about();
    if let Some(quiz) = quiz {
        let point = quiz.point.clone();
        return Ok(if args.selection.unfused { point.with(Point::UNFUSED, 1) } else { point });
    }
    let Some(rows) = choice.inputs.as_ref().map(|file| file.rows() as u64) else {
        // A real model's largest default would keep the evaluator for minutes.
        let least = choice.sweep.points()[0].batch();
        return Ok(if about.model.is_some() { point.with(Point::BATCH, least) } else { point });
    };
    let counted = text::counted(rows, "row");
    let batch = point.batch();
    if about.flags.iter().any(|flag| flag.is_fixed) && rows != batch {
        Err(Refusal(format!("--inputs has {counted}, and {} takes {batch}", about.name)))
    } else if !args.selection.sizes.contains_key(Point::BATCH) {
        Ok(point.with(Point::BATCH, rows))
    } else if batch > rows {
        Err(Refusal(format!("--inputs has only {counted}; lower --batch, or leave it out")))
    } else {
        Ok(point)
    }
}

fn call_workload(args: &Args) -> Outcome {
    let mut selection = args.selection.clone();
    selection.returns_cache = true;
    let choice = selection.choose(&args.workload, args.inputs.as_deref())?;
    let Choice { workload, inputs: file, .. } = &choice;
    let is_scored = file.is_none() && args.selection.sizes.is_empty();
    let quiz = is_scored.then(|| workload.quiz()).flatten();
    let point = point_to_call(args, &choice, quiz.as_ref())?;
    let program = workload.program(&point)?;
    let destination = args.output.as_deref().map(Destination::new).transpose()?;
    let fill = |inputs: &mut Vec<Array>| match (&file, &quiz) {
        (Some(file), _) => file.copy_batch(0, inputs),
        (_, Some(quiz)) => inputs.clone_from(&quiz.inputs),
        _ => workload.draw(&point, &mut SplitMix64::new(args.seed), inputs),
    };
    let (outputs, status) = match call(args, &**workload, &point, fill)? {
        Ok(outputs) => outputs,
        Err(status) => return Ok(status),
    };

    let scores = quiz.map(|quiz| (quiz.mark)(&outputs));
    let outputs = stacked(outputs, program.outputs().len());
    let mut printed = String::new();
    for (port, array) in program.outputs().iter().zip(&outputs) {
        printed += &paragraph(&format!("{}: {array:?}", port.name));
        if destination.is_none() {
            printed += &first_rows(array);
        }
    }
    if let Some(scores) = scores {
        let scores: Vec<String> = scores.iter().map(ToString::to_string).collect();
        printed += &paragraph(&format!("Score on {}: {}.", args.engine, scores.join("; ")));
    }
    match destination {
        Some(file) if file.takes_picture() => {
            file.draw(&workload.picture(&outputs).ok_or_else(|| no_picture(args))?)?;
        }
        Some(file) => file.write(&program.outputs(), &outputs)?,
        None => {}
    }
    output::print(&printed)?;
    Ok(status)
}

/// Each of a program's outputs, with those of several calls joined along the first axis.
fn stacked(outputs: Vec<Array>, count: usize) -> Vec<Array> {
    let calls = outputs.len() / count;
    if calls == 1 {
        return outputs;
    }
    let each = outputs[..count].iter().enumerate().map(|(nth, first)| {
        let bytes: Vec<&[u8]> = outputs[nth..].iter().step_by(count).map(Array::bytes).collect();
        let (rows, row) = first.shape().split_first().unwrap_or((&1, &[]));
        Array::from_bytes(first.dtype(), &[&[calls * rows], row].concat(), &bytes.concat())
    });
    each.collect()
}

fn first_rows(array: &Array) -> String {
    let rows = if let [rows, _, ..] = *array.shape() { rows } else { 1 };
    let length = array.shape().iter().product::<usize>() / rows;
    let number = |at: usize| match array.dtype() {
        whole if whole.is_int() => whole.read_int(array.bytes(), at).to_string(),
        real => format!("{:.5}", real.read(array.bytes(), at)),
    };
    let shown = (SHOWN / length).clamp(1, rows);
    let row = |row: usize| {
        let numbers: Vec<String> = (row * length..).take(length.min(SHOWN)).map(number).collect();
        paragraph(&format!("row {row}:")) + &paragraph(&format!("  {}", numbers.join(" ")))
    };
    let cut = shown < rows || length > SHOWN;
    (0..shown).map(row).collect::<String>()
        + if cut { "… --output FILE.npy saves all of it\n" } else { "" }
}
