//! What a tuner may change. A route says which values are worth trying, and measures nothing.

use overtake_array::Schedule;

use crate::Shape;

/// One choice, searched while the others are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knob {
    Chain,
    Transfers,
    Tile(Shape),
    Group,
    VectorWidth,
}

/// The schedules of one program on one engine.
pub trait SearchSpace {
    /// Those that a run would time, the likeliest first. There is at least one.
    fn starts(&self) -> Vec<Schedule>;

    /// Those that matter most come first.
    fn knobs(&self) -> Vec<Knob> {
        Vec::new()
    }

    /// The schedules that differ from `best` in this knob, can run, and make another call than it does.
    fn variations(&self, _best: &Schedule, _knob: Knob) -> Vec<Schedule> {
        Vec::new()
    }

    /// A few words for a table.
    fn describe(&self, schedule: &Schedule) -> String;
}

/// An engine whose settings mean nothing to Overtake has only the schedules that it offers.
impl SearchSpace for Vec<Schedule> {
    fn starts(&self) -> Vec<Schedule> {
        self.clone()
    }

    fn describe(&self, schedule: &Schedule) -> String {
        let threads = schedule.threads.map(|count| format!("threads {count}"));
        let settings = schedule.settings.iter().map(|(name, value)| format!("{name} {value}"));
        let parts: Vec<String> = threads.into_iter().chain(settings).collect();
        if parts.is_empty() { "plain".to_owned() } else { parts.join(", ") }
    }
}
