//! Every cell of a card, with the boundary of its rule.

use overtake_array::text;
use overtake_measure::analysis::Verdict;

use super::{matchup, number, time};
use crate::plot::{Axis, CARD, CPU, Content, NEITHER, Plot, Sample, Trace};
use crate::publish::cards::Card;
use crate::publish::rule::{Observation, Rule, Thresholds};

pub(in crate::publish) fn plot(
    card: &Card<'_>,
    cells: &[Observation<'_>],
    rule: Option<Rule>,
) -> Plot {
    let sample = |cell: &Observation<'_>| {
        let figures = matchup(&card.label(cell.series), cell.series, cell.line);
        let note = format!("{figures}\n{} operations per byte", text::figure(cell.intensity));
        Sample { x: cell.intensity, y: cell.cpu_ns, interval: None, note }
    };
    let card_wins = format!("{} wins", card.noun());
    let winners = [
        (Verdict::Cpu, CPU, "CPU wins"),
        (Verdict::Tie, NEITHER, "tie"),
        (Verdict::Gpu, CARD, &card_wins),
    ];
    let traces = winners.map(|(winner, style, label)| Trace {
        label: label.to_owned(),
        style,
        imported: false,
        points: cells.iter().filter(|cell| cell.winner == winner).map(sample).collect(),
    });
    let thresholds = rule.and_then(|rule| rule.thresholds());
    let corner = thresholds.into_iter().flat_map(|at| {
        [0.5, 4.0].map(|margin| (margin * at.least_intensity, margin * at.least_ns))
    });
    let extent = cells.iter().map(|cell| (cell.intensity, cell.cpu_ns)).chain(corner);
    Plot {
        title: format!("The rule of {}", card.subject()),
        subtitle: "Each point is one workload at one size, against the fastest CPU engine"
            .to_owned(),
        x: Axis::amounts("operations per transferred byte", extent.clone().map(|(x, _)| x), number),
        y: Axis::amounts("the CPU's time for a call", extent.map(|(_, y)| y), time),
        content: Content::Scatter {
            traces: traces.into_iter().filter(|trace| !trace.points.is_empty()).collect(),
            region: thresholds.map(|limits| (format!("{card_wins} by the rule"), boundary(limits))),
        },
    }
}

/// Where the two shares of the rule add up to 1, from the top of the plot to its right edge.
fn boundary(Thresholds { least_ns, least_intensity }: Thresholds) -> Vec<(f64, f64)> {
    let odds = (-24..=24).map(|step| libm::exp(f64::from(step) / 4.0));
    let bend = odds.map(|odds| (least_intensity * (1.0 + odds), least_ns * (1.0 + 1.0 / odds)));
    [(least_intensity, f64::MAX)].into_iter().chain(bend).chain([(f64::MAX, least_ns)]).collect()
}
