//! What a reader needs beside the table: the score, the check, the missing cells and the warnings.

use overtake_array::text;
use overtake_measure::analysis::{Cell, Summary};

use super::View;
use crate::result_table::Status;
use crate::words::{at, listed};

pub(crate) fn notes(summary: &Summary, view: View) -> Vec<String> {
    let mut notes = Vec::from_iter(processes(summary));
    notes.extend(scores(summary));
    if view == View::Details {
        notes.extend(particulars(summary));
    }
    notes.extend(summary.header.recurring_rows.map(|share| match share {
        0.0 => "Inputs: no row of --inputs recurs.".to_owned(),
        _ => format!("Inputs: {}% of the rows of --inputs recur.", text::figure(100.0 * share)),
    }));
    notes.extend(missing_cells(summary));
    notes.extend(summary.warnings.iter().map(|warning| format!("Warning: {warning}")));
    notes
}

/// Which times are not of calls in a steady state.
fn processes(summary: &Summary) -> Option<String> {
    if summary.constants().is_whole_run() {
        return Some("Whole runs: each time is from a process's start to its answer.".to_owned());
    }
    let commands = summary.engines.iter().filter(|entry| entry.identity.runs_command);
    let commands = listed(commands.map(|entry| entry.engine.clone()));
    (!commands.is_empty()).then(|| {
        format!(
            "Commands: each call of {commands} starts a process, and its time includes that. \
             --whole-run times every engine so."
        )
    })
}

/// The check, the cold setup, and handicaps that were removed.
pub(crate) fn particulars(summary: &Summary) -> Vec<String> {
    let mut notes = Vec::new();
    let checked = summary.checked;
    if checked.calls > 0 {
        let widened = match checked.widened {
            0 => String::new(),
            n => format!("; {} needed trials of rounding", text::counted(n.into(), "call")),
        };
        let extent = match (checked.sampled, checked.stepwise) {
            (0, 0) => "in full".to_owned(),
            (0, n) => format!("in full, and {} of them step by step", text::count(n.into())),
            (n, _) => format!("{} of them on sampled rows", text::count(n.into())),
        };
        notes.push(format!(
            "Checked: {} against the evaluator, {extent}. The worst error is {:.1e} of the \
             output's largest number{widened}.",
            text::counted(checked.calls.into(), "call"),
            checked.worst_error,
        ));
    }
    for (engine, point, setup) in &summary.cold_setups {
        let at = at(&summary.named(summary.varying(point)));
        notes.push(format!(
            "Cold setup: {engine}{at} takes {} with empty caches (context {}, compile {}, \
             residents {}, first call {}).",
            setup.total(),
            setup.context_ns,
            setup.compile_ns,
            setup.bind_ns,
            setup.first_call_ns,
        ));
    }
    let corrections = summary.engines.iter().filter_map(|entry| entry.correction.as_ref());
    notes.extend(corrections.map(|correction| format!("Corrected: {correction}.")));
    notes.dedup();
    notes
}

/// Engines with the same scores share a line.
fn scores(summary: &Summary) -> Vec<String> {
    let lines = summary.quality.chunk_by(|a, b| a.1 == b.1).map(|alike| {
        let scores: Vec<String> = alike[0].1.iter().map(ToString::to_string).collect();
        let engines = listed(alike.iter().map(|(engine, _)| engine.clone()));
        format!("Score on {engines}: {}.", scores.join("; "))
    });
    lines.collect()
}

/// An engine's successive missing cells of one kind share a line, with the first one's reason.
fn missing_cells(summary: &Summary) -> Vec<String> {
    struct Note {
        status: Status,
        engines: Vec<String>,
        rest: String,
    }
    let mut notes: Vec<Note> = Vec::new();
    for engine in &summary.header.engines {
        let is_missing = |cell: &&Cell| cell.engine == *engine && cell.missing().is_some();
        let without_time: Vec<&Cell> = summary.cells.iter().filter(is_missing).collect();
        let kind = |cell: &Cell| cell.missing().map(|missing| missing.kind);
        for run in without_time.chunk_by(|a, b| kind(a) == kind(b)) {
            let Some(missing) = run[0].missing() else { continue };
            let more = match run.len() - 1 {
                0 => String::new(),
                n => format!(" (and {})", text::counted(n as u64, "later point")),
            };
            let at = at(&summary.named(summary.varying(&run[0].point)));
            let rest = format!("{at}{more}: {missing}.");
            match notes.iter_mut().find(|note| note.rest == rest) {
                Some(note) => note.engines.push(engine.clone()),
                None => notes.push(Note {
                    status: missing.kind.into(),
                    engines: vec![engine.clone()],
                    rest,
                }),
            }
        }
    }
    let line = |Note { status, engines, rest }| {
        let status = status.to_string();
        format!("{}{}: {}{rest}", status[..1].to_uppercase(), &status[1..], listed(engines))
    };
    notes.into_iter().map(line).collect()
}
