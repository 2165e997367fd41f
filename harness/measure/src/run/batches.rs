//! A round's batches. Each point's are drawn once, and kept for the round's other engines while
//! memory allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use overtake_array::Point;

use super::Run;
use crate::MissingCell;
use crate::fresh::Feed;
use crate::shared::Staged;

/// Which of a point's sets of batches: each has random numbers of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Draw(pub u64);

impl Draw {
    /// No round has this one.
    pub const PILOT: Self = Self(u64::MAX);

    pub fn of(round: u32, pass: u32) -> Self {
        Self(u64::from(pass) << 32 | u64::from(round))
    }
}

#[derive(Default)]
pub(super) struct Batches(BTreeMap<(Point, Draw), Arc<Staged>>);

impl Run<'_> {
    /// Whether [`Run::batches`] would overwrite those of other points.
    pub(super) fn would_displace(&self, point: &Point, draw: Draw, slots: usize) -> bool {
        !self.batches.0.contains_key(&(point.clone(), draw))
            && !self.shared.has_room(point, slots).unwrap_or(false)
    }

    /// A point with up to `slots` calls' fresh inputs, or as many as it was first asked for.
    pub(super) fn batches(
        &mut self,
        point: &Point,
        draw: Draw,
        slots: usize,
    ) -> Result<Arc<Staged>, MissingCell> {
        if self.would_displace(point, draw, slots) {
            self.discard_batches();
        }
        let key = (point.clone(), draw);
        if let Some(staged) = self.batches.0.get(&key) {
            return Ok(Arc::clone(staged));
        }
        let source = self.source;
        let staged =
            self.shared.draw(point, slots, |ports| Feed::new(source, point, ports, draw.0))?;
        Ok(Arc::clone(self.batches.0.entry(key).or_insert(Arc::new(staged))))
    }

    pub(super) fn discard_batches(&mut self) {
        self.batches.0.clear();
        self.shared.clear_slots();
    }
}
