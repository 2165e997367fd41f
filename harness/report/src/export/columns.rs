//! The columns of every export: one row for each point and engine. They are only ever added, at the
//! end.

use overtake_array::Point;
use overtake_measure::Nanos;
use overtake_measure::analysis::Verdict;

use crate::result_table::{Chip, Line, Origin};

pub(crate) enum Column {
    Text(fn(&Origin, &Line) -> Option<String>),
    Whole(fn(&Origin, &Line) -> Option<u64>),
    Real(fn(&Origin, &Line) -> Option<f64>),
}

use Column::{Real, Text, Whole};

pub(crate) static COLUMNS: [(&str, Column); 53] = [
    ("run", Text(|o, _| Some(o.run.clone()))),
    ("commit", Text(|o, _| Some(o.commit.clone()))),
    ("source", Text(|o, _| Some(o.source.clone()))),
    ("status", Text(|_, l| Some(l.status.to_string()))),
    ("machine", Text(|o, _| Some(o.machine.clone()))),
    ("device", Text(|o, l| Some(device(o, l).name.clone()))),
    ("device_kind", Text(|o, l| Some(device(o, l).kind?.to_string()))),
    ("workload", Text(|o, _| Some(o.workload.clone()))),
    ("params", Text(|_, l| Some(params(&l.point)))),
    ("batch", Whole(|_, l| Some(l.point.batch()))),
    ("engine", Text(|_, l| Some(l.engine.clone()))),
    ("precision", Text(|o, _| Some(o.precision.clone()))),
    ("host_memory", Text(|o, l| Some(l.host_memory.or(o.host_memory)?.to_string()))),
    ("threads", Whole(|_, l| l.threads)),
    ("samples", Whole(|_, l| l.samples)),
    ("median_ns", Whole(|_, l| Some(l.median_ns?.0))),
    ("low_ns", Whole(|_, l| l.interval_ns.map(|(low, _)| low.0))),
    ("high_ns", Whole(|_, l| l.interval_ns.map(|(_, high)| high.0))),
    ("setup_ns", Whole(|_, l| Some(l.setup_ns?.0))),
    ("upload_ns", Whole(|_, l| Some(l.phases?.upload.0))),
    ("kernel_ns", Whole(|_, l| Some(l.phases?.kernel.0))),
    ("readback_ns", Whole(|_, l| Some(l.phases?.readback.0))),
    ("other_ns", Whole(|_, l| Some(l.phases?.other.0))),
    ("speedup", Real(|_, l| l.speedup.map(six_digits))),
    ("verdict", Text(|_, l| l.verdict.map(word))),
    ("speedup_low", Real(|_, l| Some(six_digits(l.speedup_interval?.0)))),
    ("speedup_high", Real(|_, l| Some(six_digits(l.speedup_interval?.1)))),
    ("profiled_ns", Whole(|_, l| Some(profiled(l)?.0))),
    ("rounds", Whole(|_, l| l.rounds)),
    ("reason", Text(|_, l| Some(l.reason.clone()))),
    ("items", Whole(|_, l| l.items)),
    ("unit", Text(|o, _| Some(o.unit.clone()))),
    ("started", Text(|o, _| Some(o.started.clone()))),
    ("axis", Text(|o, _| Some(o.axis.clone()))),
    ("data", Text(|o, _| Some(o.data.clone()))),
    ("limit", Text(|_, l| Some(l.share?.limit.word().to_owned()))),
    ("limit_share", Real(|_, l| Some(six_digits(l.share?.share)))),
    ("number_format", Text(|_, l| Some(l.format.clone()))),
    ("worst_error", Real(|_, l| l.error.map(six_digits))),
    ("device_bytes", Whole(|_, l| l.device_bytes)),
    ("role", Text(|_, l| Some(l.role?.to_string()))),
    ("method", Text(|_, l| Some(l.method.clone()))),
    ("overlap_ns", Whole(|_, l| Some(l.overlap_ns?.0))),
    ("split_ns", Whole(|_, l| Some(l.split_ns?.0))),
    ("library_speedup", Real(|_, l| Some(six_digits(l.library.as_ref()?.speedup)))),
    ("library_low", Real(|_, l| Some(six_digits(l.library.as_ref()?.interval?.0)))),
    ("library_high", Real(|_, l| Some(six_digits(l.library.as_ref()?.interval?.1)))),
    ("library_verdict", Text(|_, l| l.library.as_ref()?.verdict.map(word))),
    ("fastest_engine", Text(|_, l| Some(l.fastest.as_ref()?.engine.clone()))),
    ("fastest_speedup", Real(|_, l| Some(six_digits(l.fastest.as_ref()?.speedup)))),
    ("fastest_low", Real(|_, l| Some(six_digits(l.fastest.as_ref()?.interval?.0)))),
    ("fastest_high", Real(|_, l| Some(six_digits(l.fastest.as_ref()?.interval?.1)))),
    ("fastest_verdict", Text(|_, l| l.fastest.as_ref()?.verdict.map(word))),
];

/// Phases that have no overlap beside them are a profiled call's own.
fn profiled(line: &Line) -> Option<Nanos> {
    line.profiled_ns
        .or(line.phases.filter(|_| line.overlap_ns.is_none()).map(|phases| phases.total()))
}

/// A CPU engine's row names the device that it was measured against.
fn device<'a>(origin: &'a Origin, line: &'a Line) -> &'a Chip {
    line.device.as_ref().unwrap_or(&origin.device)
}

/// As in `layers=2 width=64`.
pub fn flags(point: &Point) -> String {
    point.iter().map(|(flag, n)| format!("{flag}={n}")).collect::<Vec<_>>().join(" ")
}

/// The flags other than the batch.
pub(crate) fn params(point: &Point) -> String {
    flags(&point.clone().without(Point::BATCH))
}

fn word(verdict: Verdict) -> String {
    String::from(match verdict {
        Verdict::Gpu => "gpu",
        Verdict::Cpu => "cpu",
        Verdict::Tie => "tie",
    })
}

fn six_digits(x: f64) -> f64 {
    format!("{x:.5e}").parse().unwrap_or(x)
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
pub(super) fn guarded(text: String) -> String {
    if is_formula(&text) { format!("'{text}") } else { text }
}

pub(crate) fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}

fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@'])
}
