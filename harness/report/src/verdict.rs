//! A finding in words.

use overtake_array::{DeviceKind, EngineRole, Point, text};
use overtake_measure::analysis::{
    Course, Crossover, FEWEST_ROUNDS, Finding, Loss, Phase, Rival, Summary, Withheld,
};

use crate::result_table::{Outcome, Series};
use crate::words::{compact, listed};

/// This many ties below a win make a level stretch, which is said.
const LEVEL_TIES: usize = 4;

/// The verdict in one sentence.
pub fn sentence(summary: &Summary, finding: &Finding) -> String {
    let varying = summary.varying(&finding.fixed);
    let series = match &varying.to_string()[..] {
        "" => String::new(),
        Point::UNFUSED => " without fusion".to_owned(),
        _ if varying.iter().eq([(Point::DENSE_FORM, 1)]) => " for the dense form".to_owned(),
        sizes => format!(" at {sizes}"),
    };
    let series =
        if finding.fixed.is_whole_run() { format!(" on whole runs{series}") } else { series };
    let rival = rival(summary, finding);
    let Some(outcome) = outcome(&Outcome::new(summary, finding), &summary.header.axis, &rival)
    else {
        let why = match &finding.withheld {
            Some(Withheld::Incomplete) => "the run is incomplete".to_owned(),
            Some(Withheld::TooFewRounds) => format!("one needs --rounds {FEWEST_ROUNDS} or more"),
            Some(Withheld::NoBaseline) => "no baseline was measured".to_owned(),
            Some(Withheld::Handicap { reason }) => format!("the baseline is crippled ({reason})"),
            Some(Withheld::NothingToCompare) | None => {
                format!("no size has a sound time from both {} and {rival}", finding.engine)
            }
        };
        return format!("No verdict{series}: {why}.");
    };
    let is_alone = summary.with_role(EngineRole::Device).count() == 1;
    let subject = match summary.device(&finding.engine) {
        Some(device) if device.kind == DeviceKind::Cpu => format!("{} on this CPU", finding.engine),
        Some(device) if is_alone => device.name.clone(),
        Some(device) => format!("{} on {}", finding.engine, device.name),
        None => finding.engine.clone(),
    };
    format!("Verdict{series}: {subject} {outcome}.")
}

/// Only the fastest of the run's CPU engines stands for the CPU.
fn rival(summary: &Summary, finding: &Finding) -> String {
    let is_on_cpu =
        summary.device(&finding.engine).is_some_and(|device| device.kind == DeviceKind::Cpu);
    match (&finding.against, &summary.cpu_engines().collect::<Vec<_>>()[..]) {
        (Rival::Engine(name), _) => name.clone(),
        (Rival::Fastest, [only]) if is_on_cpu => (*only).to_owned(),
        (Rival::Fastest, [] | [_]) => "the CPU".to_owned(),
        (Rival::Fastest, _) => "the fastest CPU engine".to_owned(),
    }
}

/// What a device does against its `rival`, as the rest of a sentence. `None` if there is no verdict.
pub(crate) fn outcome(outcome: &Outcome, axis: &str, rival: &str) -> Option<String> {
    let (course, crossover) = outcome.result.as_ref()?;
    if !outcome.has_axis {
        return Some(match course {
            Course::Never => format!("is slower than {rival}"),
            Course::Level { .. } => format!("ties with {rival}"),
            _ => format!("is faster than {rival}"),
        });
    }
    let last = text::count(crossover.measured.1);
    let main = match *course {
        Course::Never if crossover.reversed_wins.is_empty() => {
            format!("never overtakes {rival}, up to {axis} {last}")
        }
        Course::Never => format!("never stays ahead of {rival}, up to {axis} {last}"),
        Course::Level { from } => format!(
            "runs level with {rival} from {axis} {}, and is not clearly ahead up to {last}",
            text::count(from)
        ),
        Course::Ahead { from } if from == crossover.measured.0 => {
            format!("beats {rival} from the first size, {axis} {}", text::count(from))
        }
        Course::Ahead { from } => {
            format!("beats {rival} from {axis} {}, and ties below", text::count(from))
        }
        Course::Between { low, high } => {
            format!(
                "overtakes {rival} between {axis} {} and {}",
                text::count(low),
                text::count(high)
            )
        }
        Course::Overtakes { estimate, low, high } => format!(
            "overtakes {rival} at about {axis} {} ({})",
            text::count(estimate),
            range([low, high], crossover, text::count)
        ),
    };
    Some([vec![main], reservations(outcome)].concat().join("; "))
}

/// What else there is to know of the curve, a clause each.
pub(crate) fn reservations(outcome: &Outcome) -> Vec<String> {
    let Some((course, crossover)) = &outcome.result else { return Vec::new() };
    let mut clauses = Vec::new();
    if !crossover.reversed_wins.is_empty() {
        clauses
            .push(format!("it wins at {} but loses again above", sizes(&crossover.reversed_wins)));
    }
    let above = crossover.unresolved();
    let below = &crossover.ties[..crossover.ties.len() - above.len()];
    match (course, below) {
        (Course::Never, [_, ..]) => clauses.push(format!("it is still tied at {}", sizes(below))),
        (Course::Overtakes { .. } | Course::Between { .. }, [first, .., last])
            if below.len() >= LEVEL_TIES =>
        {
            let [first, last] = [*first, *last].map(text::count);
            clauses.push(format!("the two run level from {first} to {last}"));
        }
        _ => {}
    }
    if !above.is_empty() {
        clauses.push(format!("it is still tied at {}", sizes(&above)));
    }
    if !outcome.unjudged.is_empty() {
        clauses.push(format!("there is no comparison at {}", sizes(&outcome.unjudged)));
    }
    clauses
}

/// An end that is absent lies beyond the sizes measured.
fn range([low, high]: [Option<u64>; 2], crossover: &Crossover, count: fn(u64) -> String) -> String {
    let (first, last) = crossover.measured;
    let low = low.map_or(format!("{} or less", count(first)), count);
    let high = high.map_or(format!("{} or more", count(last)), count);
    format!("{low} to {high}")
}

/// Where a device overtakes, short enough for a table's cell. `count` writes a size.
pub(crate) fn brief(outcome: &Outcome, count: fn(u64) -> String) -> String {
    let Some((course, crossover)) = &outcome.result else { return "no verdict".to_owned() };
    let (first, last) = crossover.measured;
    match *course {
        Course::Never if !outcome.has_axis => "no".to_owned(),
        Course::Level { .. } if !outcome.has_axis => "a tie".to_owned(),
        _ if !outcome.has_axis => "yes".to_owned(),
        Course::Never if crossover.reversed_wins.is_empty() => {
            format!("never, up to {}", count(last))
        }
        Course::Never => format!("never for good, up to {}", count(last)),
        Course::Level { from } => format!("level from {}", count(from)),
        Course::Ahead { from } if from == first => format!("from the first size, {}", count(first)),
        Course::Ahead { from } => format!("from {}, and tied below", count(from)),
        Course::Between { low, high } => format!("between {} and {}", count(low), count(high)),
        Course::Overtakes { estimate, low, high } => {
            format!("about {} ({})", count(estimate), range([low, high], crossover, count))
        }
    }
}

/// The same, under a heading that starts with "overtakes".
pub(crate) fn tabled(outcome: &Outcome, count: fn(u64) -> String) -> String {
    brief(outcome, count).replace("from the first size,", "already at")
}

/// Where a device overtakes, in a word or a number and without its range.
pub(crate) fn terse(outcome: &Outcome) -> String {
    match outcome.result.as_ref().filter(|_| outcome.has_axis).map(|(course, _)| *course) {
        Some(Course::Overtakes { estimate, .. }) => compact(estimate),
        Some(Course::Ahead { from }) => format!("≤ {}", compact(from)),
        Some(Course::Between { low, high }) => format!("{} to {}", compact(low), compact(high)),
        Some(Course::Level { .. }) => "level".to_owned(),
        Some(Course::Never) => "never".to_owned(),
        None => brief(outcome, compact),
    }
}

/// The rivals that any of the series has a verdict against, with the fastest last.
pub(crate) fn rivals<'a>(all: impl IntoIterator<Item = &'a Series<'a>>) -> Vec<Rival> {
    let mut rivals: Vec<Rival> = Vec::new();
    for outcome in all.into_iter().flat_map(Series::outcomes) {
        rivals.extend(Some(outcome.against).filter(|rival| !rivals.contains(rival)));
    }
    rivals.sort_by_key(|rival| *rival == Rival::Fastest);
    rivals
}

/// A rival in a heading or a label.
pub(crate) fn short_name(rival: &Rival) -> &str {
    match rival {
        Rival::Engine(name) => name,
        Rival::Fastest => "the fastest",
    }
}

/// For each device and series: its verdicts, and then what explains the main one.
pub(crate) fn explained(summary: &Summary) -> Vec<(Vec<String>, Vec<String>)> {
    let alike = summary.findings.chunk_by(|a, b| a.engine == b.engine && a.fixed == b.fixed);
    let each = alike.map(|findings| {
        let mut verdicts: Vec<String> =
            findings.iter().map(|finding| sentence(summary, finding)).collect();
        verdicts.dedup();
        (verdicts, explanation(summary, &findings[findings.len() - 1]))
    });
    each.collect()
}

/// Why the verdict is no better, and when setup is repaid.
fn explanation(summary: &Summary, finding: &Finding) -> Vec<String> {
    let at = |size: u64| {
        let header = &summary.header;
        header.has_axis().then(|| format!("at {} {}", header.axis, text::count(size)))
    };
    let wins_from = finding.crossover.as_ref().and_then(|crossover| crossover.wins_from);
    let question = if wins_from.is_some() { "Why not sooner" } else { "Why not" };
    let why = |loss: &Loss| {
        let place = at(loss.size).map(|at| at + ", ").unwrap_or_default();
        format!("{question}: {place}{}.", reason(loss))
    };
    let mut lines = Vec::from_iter(finding.loss.as_ref().map(why));
    let mut paybacks =
        finding.paybacks.iter().filter(|p| wins_from.is_some_and(|from| p.size >= from));
    let ends = [paybacks.next(), paybacks.next_back()].into_iter().flatten();
    let ends = listed(ends.map(|payback| {
        let place = at(payback.size).map(|at| format!(" {at}")).unwrap_or_default();
        repaid(payback.calls) + &place
    }));
    lines.extend((!ends.is_empty()).then(|| format!("Setup is repaid {ends}.")));
    lines
}

/// When a device has made up for its setup.
pub(crate) fn repaid(calls: u64) -> String {
    match calls {
        0 => "at once".to_owned(),
        _ => format!("after {}", text::counted(calls, "call")),
    }
}

/// The longest phase of a call that lost, short enough for a table's cell.
pub(crate) fn brief_reason(loss: &Loss) -> Option<String> {
    if let Some(share) = loss.setup_share {
        return Some(format!("setup, {:.0}%", 100.0 * share));
    }
    let (phase, share) = loss.dominant?;
    let phase = match phase {
        Phase::Upload => "upload",
        Phase::Kernel => "kernels",
        Phase::Readback => "readback",
        Phase::Other => "launching",
    };
    Some(format!("{phase}, {:.0}%", 100.0 * share))
}

fn reason(loss: &Loss) -> String {
    if let Some(share) = loss.setup_share {
        return format!(
            "starting the process and its setup take {:.0}% of the time",
            100.0 * share
        );
    }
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
