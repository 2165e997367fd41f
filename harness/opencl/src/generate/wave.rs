//! Writes the kernels of a plan's waves. The stages of a wave share as few as they can.

use overtake_plan::{BufferId, Head, Plan, Stage};

use super::expression::Number;
use super::functions::stored_name;
use super::kernel::Kernel;
use super::namespace::numbered;
use super::stage::{Written, defines, multiply_halves, opening};
use super::template::Fitting;

/// What OpenCL promises for a kernel's arguments, less the two that every kernel has.
const ARGUMENT_BYTES: usize = 1024 - 16;

/// The kernels that run a plan, in order.
pub(crate) struct Kernels {
    pub all: Vec<Kernel>,
    /// The words for each stage's template.
    pub templates: Vec<String>,
}

impl Kernels {
    /// `whole` holds each stage as it is in the uncut batch.
    pub fn write(plan: &Plan, whole: &[Stage], fitting: Fitting<'_>) -> Self {
        let each = whole.iter().enumerate();
        let written: Vec<Written> =
            each.map(|(at, whole)| Written::new(plan, at, whole, fitting)).collect();
        let mut all = Vec::new();
        for wave in &plan.waves {
            let mut launches: Vec<Launch<'_>> = Vec::new();
            for run in wave.runs.iter().map(|run| &written[run.clone()]) {
                let alone = Launch { plan, runs: vec![run] };
                let may_branch =
                    run.iter().all(|stage| stage.template.may_be_skipped(fitting.facts));
                let deals_cells_alike =
                    run.iter().all(|stage| stage.template.schedule == run[0].template.schedule);
                if !(may_branch && deals_cells_alike && alone.is_possible()) {
                    all.extend(run.iter().map(|stage| stage.kernel(plan, fitting.facts)));
                } else if !launches.iter_mut().any(|launch| launch.admit(run)) {
                    launches.push(alone);
                }
            }
            all.extend(launches.iter().map(|launch| launch.kernel(fitting)));
        }
        Self { all, templates: written.into_iter().map(|stage| stage.template.schedule).collect() }
    }
}

/// Some runs of one wave.
struct Launch<'a> {
    plan: &'a Plan,
    runs: Vec<&'a [Written]>,
}

impl<'a> Launch<'a> {
    fn stages(&self) -> impl Iterator<Item = &'a Written> {
        self.runs.iter().copied().flatten()
    }

    fn planned(&self) -> impl Iterator<Item = &'a Stage> {
        self.stages().map(|written| &self.plan.stages[written.stage])
    }

    fn buffers(&self) -> Vec<BufferId> {
        let mut buffers = Vec::new();
        for &buffer in self.stages().flat_map(|stage| &stage.buffers) {
            if !buffers.contains(&buffer) {
                buffers.push(buffer);
            }
        }
        buffers
    }

    fn admit(&mut self, run: &'a [Written]) -> bool {
        self.runs.push(run);
        self.is_possible() || self.runs.pop().is_none()
    }

    fn is_possible(&self) -> bool {
        let group = self.runs[0][0].template.group;
        // Its template has a macro and a function of one name, which cannot be numbered apart.
        let stands_alone = |stage: &Stage| matches!(stage.head, Some(Head::Rank(_)));
        let suits = |written: &Written| {
            written.template.group == group
                && !written.has_wide_indices
                && !stands_alone(&self.plan.stages[written.stage])
        };
        // Aligning a long may take as much room as a shorter number does.
        let bytes = |number: &Number| match number {
            Number::Float(_) | Number::Index(_) => 4,
            _ => 12,
        };
        let numbers: usize = self.stages().flat_map(|stage| &stage.numbers).map(bytes).sum();
        self.stages().all(suits)
            && multiply_halves(self.plan, self.planned()).is_some()
            && 8 * (self.buffers().len() + self.runs.len()) + numbers + 4 <= ARGUMENT_BYTES
    }

    fn kernel(&self, fitting: Fitting<'_>) -> Kernel {
        let first = &self.runs[0][0];
        let count = self.stages().count();
        if count == 1 {
            return first.kernel(self.plan, fitting.facts);
        }
        let mut source = Source { buffers: self.buffers(), ..Source::default() };
        let mut groups = 0;
        let mut runs = Vec::new();
        for run in &self.runs {
            groups += run[0].template.groups;
            let end = source.pass(Number::Index(groups as u32));
            let size = source.pass(Number::Index(run[0].template.size as u32));
            let calls: Vec<String> = run.iter().map(|stage| source.call(stage, &size)).collect();
            let between =
                if run[0].template.shared > 0 { "; barrier(CLK_LOCAL_MEM_FENCE); " } else { "; " };
            runs.push(format!("RUN_UNTIL({end}, {})", calls.join(between)));
        }
        let shared = self.stages().map(|stage| stage.template.shared).fold(1, usize::max);
        let constants = defines(&[
            ("WAVE_GROUP", first.template.group.to_string()),
            ("WAVE_SHARED", shared.next_multiple_of(4).to_string()),
            ("WAVE_PARAMETERS", self.parameters(&source)),
            ("RUNS_IN_TURN", runs.join(" \\\n    ")),
        ]);
        let mut text = opening(self.plan, self.planned(), false, fitting.facts);
        for (work, number) in source.works.iter().zip(1..) {
            text += &format!("// ---- Work {number} ----\n\n{}\n", numbered(work, number));
        }
        let most_groups = self.runs.iter().map(|run| {
            run.iter().map(|stage| stage.groups_per_launch.div_ceil(run.len())).min().unwrap_or(0)
        });
        Kernel {
            source: format!("{text}{constants}\n{}", include_str!("../kernels/wave.cl")),
            schedule: format!("wave of {count} stages"),
            stages: self.stages().map(|written| written.stage).collect(),
            buffers: source.buffers,
            numbers: source.numbers,
            size: groups as u64,
            group: first.template.group,
            groups,
            groups_per_launch: most_groups.min().unwrap_or(0),
        }
    }

    fn parameters(&self, source: &Source<'_>) -> String {
        let buffers = source.buffers.iter().enumerate().map(|(at, &buffer)| {
            let is_written = self.stages().any(|stage| stage.buffers.last() == Some(&buffer));
            let access = if is_written { "" } else { "const " };
            let dtype = stored_name(self.plan.buffers[buffer].dtype);
            format!("__global {access}{dtype} *restrict b{at}")
        });
        let numbers = source.numbers.iter().enumerate().map(|(at, number)| number.parameter(at));
        buffers.chain(numbers).collect::<Vec<_>>().join(", \\\n    ")
    }
}

/// A kernel's arguments and functions, so far.
#[derive(Default)]
struct Source<'a> {
    buffers: Vec<BufferId>,
    numbers: Vec<Number>,
    /// Like stages share one.
    works: Vec<&'a str>,
}

impl<'a> Source<'a> {
    /// Its name as an argument.
    fn pass(&mut self, number: Number) -> String {
        self.numbers.push(number);
        format!("n{}", self.numbers.len() - 1)
    }

    fn call(&mut self, stage: &'a Written, size: &str) -> String {
        let known = self.works.iter().position(|&work| work == stage.text);
        let number = 1 + known.unwrap_or(self.works.len());
        self.works.extend(known.is_none().then_some(&stage.text[..]));
        let places =
            stage.buffers.iter().filter_map(|id| self.buffers.iter().position(|b| b == id));
        let mut arguments: Vec<String> = places.map(|at| format!("b{at}")).collect();
        arguments.extend(stage.numbers.iter().map(|&number| self.pass(number)));
        format!("work_{number}({}, {size}, group, shared)", arguments.join(", "))
    }
}
