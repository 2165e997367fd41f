//! A card at a glance: its overtake chart and its rule, which the front page and its own both show.

use overtake_measure::analysis::median;

use crate::document::Block;
use crate::publish::cards::Card;
use crate::publish::figures;
use crate::publish::gallery::Gallery;
use crate::publish::labels::{conditions, spread};
use crate::publish::rule::{Rule, observations};
use crate::result_table::Series;

/// Of one workload, and of all. Its page has the others.
const MOST_VARIANTS: usize = 4;
const COMFORTABLE_ROWS: usize = 48;
const MOST_ROWS: usize = 90;

/// Routes that are closer than this would take turns from one night to the next.
const CLEAR_LEAD: f64 = 1.1;

const NO_RULE: &str = "There is no rule yet. It needs the device's limits, and calls that are bound \
    by the launch and by the link. Run bench suite, which measures all of those.";

pub(super) struct Glance<'a> {
    pub card: &'a Card<'a>,
    /// The series that have a row in the chart and in the summary.
    pub rows: Vec<&'a Series<'a>>,
    pub chart: Option<Block>,
    /// The picture of its cells, and the sentence that goes with it.
    pub cells: Option<(Block, String)>,
    pub rule: Option<Rule>,
}

impl<'a> Glance<'a> {
    pub fn of(card: &'a Card<'a>, gallery: &mut Gallery) -> Self {
        let rows =
            rows(&card.by_work().iter().filter_map(|routes| best(routes)).collect::<Vec<_>>());
        let subtitle = format!("{}; {}", card.cpu().unwrap_or_default(), card.days());
        let chart = figures::overtake::chart(card, &rows, subtitle)
            .map(|chart| gallery.add(&format!("{}-overtake", card.stem), chart));
        let observed = observations(card);
        let rule = Rule::new(&observed);
        let cells = (!observed.is_empty()).then(|| {
            let plot = figures::rule::plot(card, &observed, rule);
            let route = observed[0].series.engine;
            let subject = match card.measured.iter().all(|series| series.engine == route) {
                true => card.subject(),
                false => format!("By {route}, {}", card.subject()),
            };
            let sentence = rule.map(|rule| rule.sentence(&subject, &observed));
            let figure = gallery.add(&format!("{}-rule", card.stem), plot);
            (figure, sentence.unwrap_or_else(|| NO_RULE.to_owned()))
        });
        Self { card, rows, chart, cells, rule }
    }

    pub fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::from_iter(self.chart.clone());
        if let Some((figure, sentence)) = self.cells.clone() {
            let emphasis = if self.rule.is_some() { Block::Verdict } else { Block::Paragraph };
            blocks.extend([figure, emphasis(sentence)]);
        }
        blocks
    }
}

/// Of the routes that measured one work, the first, unless another is clearly faster at most sizes.
/// Those that overtake the CPU come before those that do not, and those before any with no verdict.
fn best<'a>(routes: &[&'a Series<'a>]) -> Option<&'a Series<'a>> {
    let furthest = routes.iter().map(|series| series.overtakes()).max()?;
    let routes = Vec::from_iter(routes.iter().copied().filter(|each| each.overtakes() == furthest));
    let first = *routes.first()?;
    let lead = |series: &Series<'_>| {
        let each = series.lines.iter().filter_map(|line| {
            let theirs = first.lines.iter().find(|theirs| theirs.point == line.point)?;
            Some(theirs.median_ns?.as_f64() / line.median_ns?.as_f64())
        });
        median(each).unwrap_or(0.0)
    };
    let ahead = routes.iter().copied().filter(|series| lead(series) > CLEAR_LEAD);
    Some(ahead.max_by(|a, b| lead(a).total_cmp(&lead(b))).unwrap_or(first))
}

/// As many variants of each workload as leave the chart readable. The usual ones come first.
fn rows<'a>(all: &[&'a Series<'a>]) -> Vec<&'a Series<'a>> {
    let with_at_most = |variants: usize| {
        let some = |alike: &[&'a Series<'a>]| {
            let usual = alike.iter().take_while(|series| conditions(series).is_empty()).count();
            spread(&alike[..usual.max(variants).min(alike.len())], variants)
                .copied()
                .collect::<Vec<_>>()
        };
        let workloads =
            all.chunk_by(|a, b| a.result_table.origin.workload == b.result_table.origin.workload);
        workloads.flat_map(some).take(MOST_ROWS).collect::<Vec<_>>()
    };
    let mut choices = (2..=MOST_VARIANTS).rev().map(with_at_most);
    choices.find(|rows| rows.len() <= COMFORTABLE_ROWS).unwrap_or_else(|| with_at_most(1))
}
