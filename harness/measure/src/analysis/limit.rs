//! How near a call comes to what its device was measured to allow.

use overtake_array::{Cost, Device, HostMemory, Limits, Point, Precision};
use serde::{Deserialize, Serialize};

use super::Summary;
use crate::stream;

/// What a call cannot be faster than, however well the rest of it overlaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// One launch, and the wait for it.
    Launch,
    /// The longer of the upload and the readback.
    Link,
    /// Touching each byte that it needs of the device's memory, once.
    Bytes,
    Arithmetic,
}

impl Limit {
    pub fn word(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Link => "link",
            Self::Bytes => "bytes",
            Self::Arithmetic => "arithmetic",
        }
    }
}

/// The limit that binds, and the time that it allows over the time that was taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub limit: Limit,
    pub share: f64,
}

impl Summary {
    /// Those of the engine's device, which another engine on the same device may have brought. The
    /// arithmetic rate is that of the run's precision.
    pub fn limits(&self, engine: &str) -> Option<Limits> {
        let declared = self.device(engine)?;
        let devices = self.engines.iter().filter_map(|entry| entry.identity.device.as_ref());
        let mut same =
            devices.filter(|d| (&d.name, d.host_memory) == (&declared.name, declared.host_memory));
        let device =
            declared.limits.map(|_| declared).or_else(|| same.find(|d| d.limits.is_some()))?;
        let mut limits = device.limits?;
        if self.uses_matrices(device) {
            limits.arithmetic_rate = limits.matrix_rate;
        } else if self.precision() == Precision::F64 {
            limits.arithmetic_rate = limits.f64_rate;
        }
        Some(limits)
    }

    pub(super) fn uses_matrices(&self, device: &Device) -> bool {
        device.matrix_instruction && self.precision() == Precision::F16
    }

    /// The fewest bytes of device memory that a call reads and writes.
    pub fn least_bytes(&self, point: &Point) -> Option<u64> {
        let cost = self.cost(point)?;
        let residents = self.read_bytes.get(point).copied().unwrap_or(cost.resident_bytes);
        let residents = residents.saturating_mul(stream::burst(point).unwrap_or(1) as u64);
        Some(residents.saturating_add(cost.fresh_bytes).saturating_add(cost.output_bytes))
    }

    pub fn cost(&self, point: &Point) -> Option<&Cost> {
        Some(&self.points[*self.order.get(point)?].1)
    }

    /// The bytes of weights that go up in a call.
    pub fn streamed_bytes(&self, point: &Point, engine: &str) -> u64 {
        let each = self.streamed.get(engine).and_then(|points| points.get(point)).copied();
        each.unwrap_or(0).saturating_mul(stream::burst(point).unwrap_or(1) as u64)
    }

    pub fn share(&self, point: &Point, engine: &str) -> Option<Share> {
        self.share_of(point, engine, self.figures(point, engine)?.time.median)
    }

    /// Of a call that takes `nanos`.
    pub(super) fn share_of(&self, point: &Point, engine: &str, nanos: f64) -> Option<Share> {
        let device = self.device(engine)?;
        let copies = !device.unified_memory || device.host_memory == HostMemory::Pageable;
        let mut cost = *self.cost(point)?;
        cost.fresh_bytes = cost.fresh_bytes.saturating_add(self.streamed_bytes(point, engine));
        let (limit, floor) =
            binding(&self.limits(engine)?, &cost, self.least_bytes(point)?, copies)?;
        Some(Share { limit, share: floor / nanos })
    }
}

/// The limit that allows the least speed, and its nanoseconds.
fn binding(limits: &Limits, cost: &Cost, bytes: u64, copies: bool) -> Option<(Limit, f64)> {
    let time = |amount: u64, rate: Option<f64>| Some(amount as f64 * 1e9 / rate?);
    let floors = [
        (Limit::Launch, limits.launch_ns),
        (Limit::Link, time(cost.fresh_bytes, limits.upload_rate).filter(|_| copies)),
        (Limit::Link, time(cost.output_bytes, limits.readback_rate).filter(|_| copies)),
        (Limit::Bytes, time(bytes, limits.memory_rate)),
        (Limit::Arithmetic, time(cost.operations, limits.arithmetic_rate)),
    ];
    let known = floors.into_iter().filter_map(|(limit, floor)| Some((limit, floor?)));
    known.filter(|(_, floor)| floor.is_finite() && *floor > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_limit_binds() {
        let mut limits = Limits::default();
        limits.launch_ns = Some(100.0);
        [limits.upload_rate, limits.readback_rate] = [Some(2e9), Some(1e9)];
        [limits.memory_rate, limits.arithmetic_rate] = [Some(1e10), Some(1e11)];
        let bound = |[operations, up, back, bytes]: [u64; 4], copies| {
            let mut cost = Cost::default();
            cost.operations = operations;
            cost.fresh_bytes = up;
            cost.output_bytes = back;
            binding(&limits, &cost, bytes, copies)
        };
        assert_eq!(bound([1, 1, 1, 2], true), Some((Limit::Launch, 100.0)));
        assert_eq!(bound([1, 4000, 1000, 5000], true), Some((Limit::Link, 2000.0)));
        assert_eq!(bound([1, 4000, 3000, 7000], true), Some((Limit::Link, 3000.0)));
        assert_eq!(bound([1, 4000, 3000, 7000], false), Some((Limit::Bytes, 700.0)));
        assert_eq!(bound([900_000, 4000, 3000, 7000], true), Some((Limit::Arithmetic, 9000.0)));
        assert_eq!(binding(&Limits::default(), &Cost::default(), 1, true), None);
    }
}
