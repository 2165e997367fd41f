//! A finding in words.

use overtake_array::{DeviceKind, Point, text};
use overtake_measure::BASELINE;
use overtake_measure::analysis::{
    Crossover, FEWEST_ROUNDS, Finding, Loss, Phase, Summary, Withheld,
};

use crate::words::listed;

/// The verdict in one sentence.
pub fn sentence(summary: &Summary, finding: &Finding) -> String {
    let own = summary.varying(&finding.fixed);
    let series = match &own.to_string()[..] {
        "" => String::new(),
        Point::UNFUSED => " without fusion".to_owned(),
        sizes => format!(" at {sizes}"),
    };
    let Some(crossover) = &finding.crossover else {
        let why = match &finding.withheld {
            Some(Withheld::Incomplete) => "the run is incomplete".to_owned(),
            Some(Withheld::TooFewRounds) => format!("one needs --rounds {FEWEST_ROUNDS} or more"),
            Some(Withheld::NoBaseline) => format!("{BASELINE}, the baseline, was not measured"),
            Some(Withheld::Handicap { reason }) => format!("the baseline is crippled ({reason})"),
            Some(Withheld::NothingToCompare) | None => {
                "no size has a sound time from both sides".to_owned()
            }
        };
        return format!("No verdict{series}: {why}.");
    };
    let (subject, rival) = match summary.device(&finding.engine) {
        Some(device) if device.kind == DeviceKind::Cpu => {
            (format!("{} on this CPU", finding.engine), "BLAS")
        }
        Some(device) if summary.counterpart(&finding.engine).is_some() => {
            (format!("{} on {}", finding.engine, device.name), "the CPU")
        }
        device => (device.map_or(finding.engine.clone(), |d| d.name.clone()), "the CPU"),
    };
    let outcome = outcome(crossover, &summary.header.axis, rival, &finding.unjudged);
    format!("Verdict{series}: {subject} {outcome}.")
}

/// What a device does against its `rival`, as the rest of a sentence.
pub(crate) fn outcome(crossover: &Crossover, axis: &str, rival: &str, unjudged: &[u64]) -> String {
    let Crossover { wins_from, last_loss, measured: (first, last), reversed_wins, ties } =
        crossover;
    let [first_text, last_text] = [*first, *last].map(text::count);
    let mut clauses = vec![match (*wins_from, *last_loss) {
        (None, _) if reversed_wins.is_empty() => {
            format!("never overtakes {rival}, up to {axis} {last_text}")
        }
        (None, _) => format!("never stays ahead of {rival}, up to {axis} {last_text}"),
        (Some(from), _) if from == *first => {
            format!("beats {rival} from the first size, {axis} {first_text}")
        }
        (Some(from), None) => {
            format!("beats {rival} from {axis} {}, and ties below", text::count(from))
        }
        (Some(from), Some(loss)) => {
            format!(
                "overtakes {rival} between {axis} {} and {}",
                text::count(loss),
                text::count(from)
            )
        }
    }];
    if !reversed_wins.is_empty() {
        clauses.push(format!("it wins at {} but loses again above", sizes(reversed_wins)));
    }
    let open_ties = if wins_from.is_some() { crossover.unresolved() } else { ties.clone() };
    if !open_ties.is_empty() {
        clauses.push(format!("it is still tied at {}", sizes(&open_ties)));
    }
    if !unjudged.is_empty() {
        clauses.push(format!("there is no comparison at {}", sizes(unjudged)));
    }
    clauses.join("; ")
}

/// Where a device overtakes, short enough for a table's cell.
pub(crate) fn bracket(crossover: Option<&Crossover>) -> String {
    let Some(crossover) = crossover else { return "no verdict".to_owned() };
    let (first, last) = crossover.measured;
    match (crossover.wins_from, crossover.last_loss) {
        (None, _) if crossover.reversed_wins.is_empty() => {
            format!("never, up to {}", text::count(last))
        }
        (None, _) => format!("never for good, up to {}", text::count(last)),
        (Some(from), _) if from == first => format!("from the first size, {}", text::count(first)),
        (Some(from), None) => format!("from {}, and tied below", text::count(from)),
        (Some(from), Some(loss)) => {
            format!("between {} and {}", text::count(loss), text::count(from))
        }
    }
}

/// The verdict, why it is no better, and when setup is repaid. A peer gets only the verdict.
pub(crate) fn explained(summary: &Summary, finding: &Finding) -> Vec<String> {
    let axis = &summary.header.axis;
    let mut lines = vec![sentence(summary, finding)];
    if summary.counterpart(&finding.engine).is_some() {
        return lines;
    }
    let wins_from = finding.crossover.as_ref().and_then(|crossover| crossover.wins_from);
    let question = if wins_from.is_some() { "Why not sooner" } else { "Why not" };
    lines.extend(finding.loss.iter().map(|loss| {
        format!("{question}: at {axis} {}, {}.", text::count(loss.size), reason(loss))
    }));
    let mut paybacks =
        finding.paybacks.iter().filter(|p| wins_from.is_some_and(|from| p.size >= from));
    let ends = [paybacks.next(), paybacks.next_back()].into_iter().flatten();
    let ends =
        listed(ends.map(|p| {
            format!("{} at {axis} {}", text::counted(p.calls, "call"), text::count(p.size))
        }));
    lines.extend((!ends.is_empty()).then(|| format!("Setup is repaid after {ends}.")));
    lines
}

fn reason(loss: &Loss) -> String {
    let mut reason = match loss.dominant {
        None => "the call's phases are unavailable".to_owned(),
        Some((phase, share)) => {
            let phase = match phase {
                Phase::Upload => "the upload takes",
                Phase::Kernel => "the kernels take",
                Phase::Readback => "the readback takes",
                Phase::Other => "launching and waiting take",
            };
            format!("{phase} {:.0}% of the call", 100.0 * share)
        }
    };
    if let Some(intensity) = loss.operations_per_uploaded_byte {
        reason += &format!(", with {} operations per uploaded byte", text::figure(intensity));
    }
    if let Some(free) = loss.free_kernel_ns {
        let outcome = if free > loss.baseline_ns {
            "even a free kernel would lose"
        } else {
            "a free kernel would win"
        };
        reason += &format!("; {outcome}, at {free} against {}", loss.baseline_ns);
    }
    reason
}

fn sizes(sizes: &[u64]) -> String {
    match sizes {
        [first, _, _, _, .., last] => {
            format!("{} sizes from {} to {}", sizes.len(), text::count(*first), text::count(*last))
        }
        _ => listed(sizes.iter().copied().map(text::count)),
    }
}
