//! Wording that every kind of output shares.

use overtake_array::{DeviceKind, Point, text};
use overtake_measure::analysis::Summary;
use overtake_measure::record::EngineEntry;
use overtake_measure::{BASELINE, GapKind, REFERENCE};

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

/// The word for a gap, in tables and exports.
pub(crate) fn status(kind: GapKind) -> &'static str {
    match kind {
        GapKind::OverBudget | GapKind::FewInputs | GapKind::Unsupported => "skipped",
        GapKind::TooLarge | GapKind::Refused => "refused",
        GapKind::WrongAnswer => "wrong",
        GapKind::Failed => "failed",
    }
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

pub(crate) fn phases_caption(summary: Option<&Summary>, engine: &str) -> String {
    let mut cells = summary.iter().flat_map(|s| &s.cells).filter(|cell| cell.engine == engine);
    let cut = cells.any(|cell| cell.figures().is_some_and(|figures| figures.overlapped));
    let overlap = if cut { "do not overlap their phases, and " } else { "" };
    format!("Where {engine}'s time goes, from profiled calls, which {overlap}have their own total")
}

/// Each measured engine's number formats, and its worst error.
pub(crate) fn formats(summary: &Summary) -> Option<String> {
    let engines = summary.header.engines.iter().filter(|engine| *engine != REFERENCE);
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
    Some(if flag == Point::UNFUSED { "yes".to_owned() } else { text::count(size) })
}

/// What an engine ran on.
pub(crate) fn engine(summary: &Summary, entry: &EngineEntry) -> String {
    let (host, identity) = (&summary.header.host, &entry.identity);
    match (&identity.device, &identity.core) {
        (Some(device), _) => {
            format!("{} ({}); {}", device.name, kind(device.kind), identity.library)
        }
        (None, core) if entry.engine == BASELINE => {
            let library: Vec<&str> = identity.library.split_whitespace().take(2).collect();
            let kernels = core.as_ref().map_or(String::new(), |core| format!(", {core} kernels"));
            let threads = text::counted(host.usable_threads as u64, "thread");
            format!("{} ({threads}); {}{kernels}", host.cpu, library.join(" "))
        }
        (None, _) => identity.library.clone(),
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
