//! Holding an import's devices against the fastest CPU engine that its file has.

use overtake_array::EngineRole;
use overtake_measure::REFERENCE;

use crate::result_table::{Line, Versus};

/// Whether the line is on the CPU's side. A reference decides nothing.
pub(super) fn is_rival(line: &Line) -> bool {
    let is_reference = line.engine == REFERENCE || line.role == Some(EngineRole::Reference);
    line.device.is_none() && !is_reference
}

/// Gives each device's line a main rival where one is faster than the rival that it came with.
/// Nothing of this is stored, so it holds for imports of any age. `lines` are by point.
pub(super) fn with_fastest(mut lines: Vec<Line>) -> Vec<Line> {
    for at_point in lines.chunk_by_mut(|a, b| a.point == b.point) {
        let rivals = at_point.iter().filter(|line| is_rival(line));
        let rivals: Vec<_> =
            rivals.filter_map(|line| Some((line.median_ns?, line.engine.clone()))).collect();
        let Some((least, fastest)) = rivals.iter().min() else { continue };
        for line in at_point.iter_mut().filter(|line| line.device.is_some()) {
            let Some(time) = line.median_ns else { continue };
            let speedup = least.as_f64() / time.as_f64();
            let is_right = line.versus().is_some_and(|given| {
                let rival = rivals.iter().find(|(_, engine)| *engine == given.engine);
                rival.map_or(given.speedup <= speedup, |(time, _)| time == least)
            });
            if !is_right {
                let engine = fastest.clone();
                line.main = Some(Versus { engine, speedup, interval: None, verdict: None });
            }
        }
    }
    lines
}
