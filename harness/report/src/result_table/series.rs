//! One engine along a run's axis, and what that comes to.

use overtake_array::{HostMemory, Point};
use overtake_measure::BLAS;
use overtake_measure::analysis::{Course, Crossover, Finding, Rival, Summary};

use super::{Chip, Line, ResultTable};

/// One engine's lines along the axis.
#[derive(Clone)]
pub(crate) struct Series<'a> {
    pub result_table: &'a ResultTable,
    pub engine: &'a str,
    /// The flags off the axis.
    pub fixed: Point,
    pub lines: Vec<&'a Line>,
}

impl<'a> Series<'a> {
    pub fn device(&self) -> Option<&'a Chip> {
        self.lines.first()?.device.as_ref()
    }

    pub fn host_memory(&self) -> Option<HostMemory> {
        self.lines.first()?.host_memory.or(self.result_table.origin.host_memory)
    }

    /// One for each rival, with the main one last. A CPU engine has none.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let Some(summary) = self.result_table.summary() else {
            let judged = |line: &&Line| Some((self.result_table.size(&line.point), line.winner()?));
            let crossover =
                Crossover::find(&self.lines.iter().filter_map(judged).collect::<Vec<_>>());
            let has_fastest =
                self.lines.iter().any(|line| line.fastest.is_some() || line.main.is_some());
            let outcome = Outcome {
                against: if has_fastest { Rival::Fastest } else { Rival::Engine(BLAS.to_owned()) },
                result: crossover.map(|found| (Course::of_verdicts(&found), found)),
                unjudged: Vec::new(),
                has_axis: true,
            };
            return Vec::from_iter(self.device().map(|_| outcome));
        };
        self.findings().map(|finding| Outcome::new(summary, finding)).collect()
    }

    /// Whether it gets clearly ahead of its main rival. Absent where it has no verdict.
    pub fn overtakes(&self) -> Option<bool> {
        let (course, _) = self.outcomes().pop()?.result?;
        Some(!matches!(course, Course::Never | Course::Level { .. }))
    }

    /// One for each rival, with the main one last. An import has none.
    pub fn findings(&self) -> impl DoubleEndedIterator<Item = &'a Finding> {
        let all = self.result_table.summary().into_iter().flat_map(|summary| &summary.findings);
        all.filter(|finding| finding.engine == self.engine && finding.fixed == self.fixed)
    }

    /// Whether the crossover rests on medians with no interval.
    pub fn is_by_medians(&self) -> bool {
        let is_unjudged =
            |line: &&Line| line.versus().is_some_and(|versus| versus.verdict.is_none());
        self.lines.iter().any(|line| is_unjudged(line) && line.winner().is_some())
    }
}

/// What a series comes to against one rival.
pub(crate) struct Outcome {
    pub against: Rival,
    /// Absent where there is no verdict.
    pub result: Option<(Course, Crossover)>,
    /// Sizes that were asked for and have no verdict.
    pub unjudged: Vec<u64>,
    /// Whether the series has sizes to speak of.
    pub has_axis: bool,
}

impl Outcome {
    pub fn new(summary: &Summary, finding: &Finding) -> Self {
        Self {
            against: finding.against.clone(),
            result: finding.course.zip(finding.crossover.clone()),
            unjudged: finding.unjudged.clone(),
            has_axis: summary.header.has_axis(),
        }
    }
}
