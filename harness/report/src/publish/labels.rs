//! What to call a series or a run: its workload, and only what sets it apart.

use overtake_array::{HostMemory, Point, text};
use overtake_measure::{OPENCL, stream};
use overtake_workloads::LANGUAGE_MODELS;

use super::workloads::group;
use crate::result_table::{Series, Timing};
use crate::{ResultTable, memory};

/// What `--baseline`, `--threads` and `--device-memory` made of a run.
pub(super) fn choices(result_table: &ResultTable) -> Option<String> {
    let summary = result_table.summary()?;
    let header = &summary.header;
    let baseline = header.baseline.as_ref().map(|name| format!("against {name}"));
    let cap =
        header.thread_cap.map(|cap| format!("at most {}", text::counted(cap as u64, "thread")));
    baseline
        .into_iter()
        .chain(cap)
        .chain(memory::cap(summary))
        .reduce(|first, second| format!("{first}, {second}"))
}

/// Its engine, if that is a route other than `opencl`.
fn route<'a>(series: &Series<'a>) -> Option<&'a str> {
    Some(series.engine).filter(|&engine| series.device().is_some() && engine != OPENCL)
}

/// How it differs from `opencl` in f32, on pinned memory and with no flags.
pub(super) fn unusual(series: &Series<'_>) -> Vec<String> {
    route(series).map(str::to_owned).into_iter().chain(conditions(series)).collect()
}

/// What is [`unusual`] about it, but for its route.
pub(super) fn conditions(series: &Series<'_>) -> Vec<String> {
    let result_table = series.result_table;
    let has_own_inputs =
        result_table.summary().is_some_and(|summary| summary.header.inputs.is_some());
    let other_device = series.device().filter(|&device| *device != result_table.origin.device);
    let parts = [
        other_device.map(|device| format!("on {}", device.name)),
        result_table.origin.unusual_precision(),
        series
            .host_memory()
            .filter(|&kind| kind != HostMemory::Pinned)
            .map(|kind| kind.to_string()),
        result_table.timing().label(),
        choices(result_table),
        has_own_inputs.then(|| "own inputs".to_owned()),
    ];
    parts.into_iter().flatten().collect()
}

/// Its route, and what sets its work apart among `all`. Empty if there is nothing to say.
pub(super) fn variant(series: &Series<'_>, all: &[&Series<'_>]) -> String {
    joined([route(series).unwrap_or_default(), &particulars(series, all)])
}

/// Its [`conditions`], its batch, and the sizes and data in which it differs from its workload's others
/// among `all`. A language model is always named.
fn particulars(series: &Series<'_>, all: &[&Series<'_>]) -> String {
    let origin = &series.result_table.origin;
    let others =
        || all.iter().filter(|other| other.result_table.origin.workload == origin.workload);
    let sizes = series
        .result_table
        .named(series.fixed.clone())
        .without(stream::FLAG)
        .without(Point::WHOLE_RUN);
    let is_telling = |&(flag, size): &(&str, u64)| {
        flag == Point::BATCH && size > 1
            || others().any(|other| {
                other.fixed.get(flag) != Some(size) && other.result_table.timing() != Timing::Bursts
            })
    };
    let sizes = sizes.iter().filter(is_telling).collect::<Point>().to_string();
    let names_data = group(&origin.workload) == LANGUAGE_MODELS
        || others().any(|other| other.result_table.origin.data != origin.data);
    let data = if names_data { origin.data.trim_start_matches("random ") } else { "" };
    let data = data.trim_start_matches("weights of the ");
    joined(conditions(series).iter().map(String::as_str).chain([&sizes, data]))
}

/// Its workload, and its [`variant`].
pub(super) fn label(series: &Series<'_>, all: &[&Series<'_>]) -> String {
    joined([&series.result_table.origin.workload[..], &variant(series, all)])
}

/// The [`label`] that every route's series of the same work shares.
pub(super) fn work(series: &Series<'_>, all: &[&Series<'_>]) -> String {
    joined([&series.result_table.origin.workload[..], &particulars(series, all)])
}

/// The parts that are not empty, with commas.
pub(super) fn joined<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

/// At most `most` of the items, evenly spread from the first to the last.
pub(super) fn spread<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> {
    let count = items.len().min(most);
    (0..count).map(move |nth| &items[nth * (items.len() - 1) / (count - 1).max(1)])
}
