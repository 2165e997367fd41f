//! Wording that every kind of output shares.

use overtake_array::{DeviceKind, EngineRole, Point, text};
use overtake_measure::analysis::Summary;
use overtake_measure::record::EngineEntry;
use overtake_measure::{BLAS, Nanos};

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn listed(items: impl IntoIterator<Item = String>) -> String {
    match &items.into_iter().collect::<Vec<_>>()[..] {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}

/// Names come from users, drivers and records. They must not steer a terminal, end a line, or hold
/// what XML forbids.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

/// A verdict turns on which side of 1 a ratio lies, so rounding must not hide that.
pub(crate) fn ratio(x: f64) -> String {
    match text::figure(x) {
        rounded if rounded != "1.00" || x == 1.0 => rounded,
        _ => format!("{:.3}", if x < 1.0 { x.min(0.999) } else { x.max(1.001) }),
    }
}

/// As in `1.21× (1.20–1.25)`.
pub(crate) fn factor(median: f64, interval: Option<(f64, f64)>) -> String {
    match interval {
        Some((low, high)) => format!("{}× ({}–{})", ratio(median), ratio(low), ratio(high)),
        None => format!("{}×", ratio(median)),
    }
}

pub(crate) fn time(nanoseconds: f64) -> String {
    Nanos::rounded(nanoseconds).to_string()
}

/// From five digits on, two or three significant ones and a prefix.
pub(crate) fn compact(size: u64) -> String {
    match size {
        ..10_000 => text::count(size),
        10_000..999_500 => format!("{:.0}k", size as f64 / 1e3),
        999_500..9_950_000 => format!("{:.1}M", size as f64 / 1e6),
        9_950_000..999_500_000 => format!("{:.0}M", size as f64 / 1e6),
        _ => format!("{:.1}G", size as f64 / 1e9),
    }
}

/// As in ` at batch 8`, and nothing for a point with no sizes.
pub(crate) fn at(point: &Point) -> String {
    if point.iter().next().is_some() { format!(" at {point}") } else { String::new() }
}

pub(crate) fn per_second(rate: f64) -> String {
    let scales = [(1e9, " G"), (1e6, " M"), (1e3, " k")];
    let (scale, prefix) =
        scales.into_iter().find(|(scale, _)| rate >= 0.9995 * scale).unwrap_or((1.0, ""));
    format!("{}{prefix}", text::figure(rate / scale))
}

pub(crate) fn kind(kind: DeviceKind) -> &'static str {
    match kind {
        DeviceKind::Gpu => "a GPU",
        DeviceKind::Cpu => "a CPU, not a card",
        DeviceKind::Other => "neither a GPU nor a CPU",
    }
}

/// Each measured engine's number formats, and its worst error.
pub(crate) fn formats(summary: &Summary) -> Option<String> {
    let engines = summary
        .header
        .engines
        .iter()
        .filter(|engine| summary.role(engine) != Some(EngineRole::Reference));
    let each = engines.filter_map(|engine| {
        let cells = summary.cells.iter().filter(|cell| cell.engine == *engine);
        let worst = cells.filter_map(|cell| Some(cell.figures()?.error)).reduce(f32::max)?;
        Some(format!("{engine} in {}, {worst:.1e}", summary.format(engine)))
    });
    let each = each.collect::<Vec<_>>().join("; ");
    (!each.is_empty()).then(|| format!("Worst errors against the f64 evaluator: {each}."))
}

/// A point's cell in the column of one flag.
pub(crate) fn size(point: &Point, flag: &str) -> Option<String> {
    let size = point.get(flag)?;
    Some(if Point::is_switch(flag) { "yes".to_owned() } else { text::count(size) })
}

/// The CPU that a run's verdicts are about.
pub(crate) fn cpu(summary: &Summary) -> String {
    let header = &summary.header;
    format!("{} ({})", header.host.cpu, text::counted(header.threads() as u64, "thread"))
}

/// What an engine ran on.
pub(crate) fn engine(entry: &EngineEntry) -> String {
    let identity = &entry.identity;
    let library = match (&identity.device, &identity.core) {
        (Some(device), _) if identity.runs_command => {
            format!("{} ({}); {}", device.name, kind(device.kind), identity.library)
        }
        (Some(device), _) => format!(
            "{} ({}), {} host memory; {}",
            device.name,
            kind(device.kind),
            device.host_memory,
            identity.library
        ),
        (None, Some(core)) => {
            let library: Vec<&str> = identity.library.split_whitespace().take(2).collect();
            format!("{} for {core}", library.join(" "))
        }
        (None, None) => identity.library.clone(),
    };
    if entry.engine == BLAS {
        format!("{library}, and kernels and threads of its own")
    } else {
        library
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_ratio_near_one_shows_its_side() {
        let shown = [0.99, 0.9972, 0.99999, 1.0, 1.00001, 1.006].map(super::ratio);
        assert_eq!(shown, ["0.99", "0.997", "0.999", "1.00", "1.001", "1.01"]);
    }
}
