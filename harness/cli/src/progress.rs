//! Progress on standard error. During a run it is drawn only between blocks, with no thread of its own
//! to disturb one. Without a terminal, it is a line now and then.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use overtake_measure::run::Observer;

use crate::output;

/// Without a terminal, the step that is under way is named after this much silence.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
    /// A notice that several engines or runs would give is given once.
    noticed: BTreeSet<String>,
}

fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::no_length()
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

impl Progress {
    pub fn new() -> Self {
        Self::with_template("{prefix} [{bar:24}] {elapsed}, {eta} left  {wide_msg}")
    }

    /// For a caller that knows the time left better, and puts it in each step.
    pub fn without_estimate() -> Self {
        Self::with_template("{prefix} [{bar:16}] {wide_msg}")
    }

    fn with_template(template: &str) -> Self {
        Self { bar: bar(template), last_line: Instant::now(), noticed: BTreeSet::new() }
    }

    /// A large model takes seconds to read.
    pub fn while_reading(name: &str) -> ProgressBar {
        Self::spinner(&format!("reading {}", name.escape_debug()))
    }

    /// It turns until it is dropped.
    pub fn spinner(message: &str) -> ProgressBar {
        let spinner = bar("{spinner} {msg}, {elapsed}").with_message(message.to_owned());
        spinner.enable_steady_tick(Duration::from_millis(200));
        spinner
    }

    pub fn is_hidden(&self) -> bool {
        self.bar.is_hidden()
    }

    /// Begins a stretch, and says nothing of it where there is no terminal.
    pub fn restart(&mut self, stretch: &str, steps: usize) {
        self.bar.set_prefix(stretch.replace(char::is_control, " "));
        self.bar.set_length(steps as u64);
        self.bar.set_position(0);
        self.bar.reset_eta();
    }

    fn write_line(&mut self, text: &str) {
        self.last_line = Instant::now();
        self.bar.suspend(|| output::notice(text));
    }
}

impl Observer for Progress {
    fn begin(&mut self, stretch: &str, steps: usize) {
        if self.is_hidden() {
            self.write_line(&format!("{stretch}…"));
        }
        self.restart(stretch, steps);
    }

    fn step(&mut self, what: &str) {
        self.bar.set_message(what.to_owned());
        self.bar.inc(1);
        if self.is_hidden() && self.last_line.elapsed() > LONGEST_SILENCE {
            self.write_line(&format!("{}: {what}", self.bar.prefix()));
        }
    }

    fn notice(&mut self, text: &str) {
        if self.noticed.insert(text.to_owned()) {
            self.write_line(text);
        }
    }
}
