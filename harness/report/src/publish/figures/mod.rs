//! From series to pictures.

pub(super) mod curves;
pub(super) mod overtake;
pub(super) mod roofline;
pub(super) mod rule;

use overtake_array::text;
use overtake_measure::Nanos;

use super::tables;
use crate::result_table::{Line, Series};
use crate::words::{at, per_second};

/// A tick's number, with no needless zeros.
fn number(value: f64) -> String {
    plain(&text::figure(value)).to_owned()
}

/// A tick's ratio.
pub(super) fn times_label(ratio: f64) -> String {
    format!("{}×", number(ratio))
}

/// A tick's time.
fn time(nanoseconds: f64) -> String {
    match Nanos::rounded(nanoseconds).to_string().split_once(' ') {
        Some((number, unit)) if number != "0" => format!("{} {unit}", plain(number)),
        _ => "0".to_owned(),
    }
}

/// With a space and its prefix, ready for a unit.
pub(super) fn rate(value: f64) -> String {
    let text = if value >= 0.9995e12 {
        format!("{} T", text::figure(value / 1e12))
    } else {
        per_second(value)
    };
    let (number, prefix) = text.split_once(' ').unwrap_or((&text, ""));
    format!("{} {prefix}", plain(number))
}

fn plain(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

/// The first line of a point's note, as in `opencl at batch 64`.
fn place(label: &str, series: &Series<'_>, line: &Line) -> String {
    let axis = &series.result_table.origin.axis;
    let size = line.point.iter().filter(|(flag, _)| flag == axis).collect();
    format!("{label}{}", at(&series.result_table.named(size)))
}

/// A device's figures at one point, a line each.
fn matchup(label: &str, series: &Series<'_>, line: &Line) -> String {
    let device_time = line.median_ns.map(|time| format!("{}: {time}", line.engine));
    let mut rivals: Vec<_> = line.versus().into_iter().chain(line.library.clone()).collect();
    rivals.dedup_by(|a, b| a.engine == b.engine);
    let rivals = rivals.into_iter().map(|rival| {
        let mut beside = series.result_table.lines.iter().filter(|other| other.point == line.point);
        let time =
            beside.find(|other| other.engine == rival.engine).and_then(|other| other.median_ns);
        let time = time.map(|time| format!("{time}, ")).unwrap_or_default();
        let speedup = tables::speedup(series.result_table, rival.speedup, rival.interval);
        format!("{}: {time}speed-up {speedup}", rival.engine)
    });
    let lines = std::iter::once(place(label, series, line)).chain(device_time).chain(rivals);
    lines.collect::<Vec<_>>().join("\n")
}
