//! What the front ends' tests share.

use overtake_array::{Array, Point, Port, Workload};
use overtake_baselines::Reference;

pub type Tested<T = ()> = Result<T, String>;

/// The seeds of a fuzzing test. `OVERTAKE_FUZZ=N` gives N times as many.
pub fn rounds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("OVERTAKE_FUZZ").ok().and_then(|n| n.parse().ok()).unwrap_or(1)
}

pub fn batch(rows: u64) -> Point {
    Point::default().with(Point::BATCH, rows)
}

pub fn call(workload: &dyn Workload, point: &Point, inputs: &[Array]) -> Tested<Vec<Array>> {
    let program = workload.program(point).map_err(|error| error.to_string())?;
    let residents = workload.residents(point).map_err(|error| error.to_string())?;
    let residents: Vec<&[u8]> = residents.iter().map(Array::bytes).collect();
    let inputs: Vec<&[u8]> = inputs.iter().map(Array::bytes).collect();
    let ports = program.outputs();
    let wanted: Vec<_> = ports.iter().map(|port| port.value).collect();
    let results = Reference::new(&program, &residents).evaluate(&inputs, &wanted);
    let mut outputs: Vec<Array> = ports.iter().map(Port::zeros).collect();
    outputs
        .iter_mut()
        .zip(results)
        .for_each(|(out, result)| result.narrow(out.dtype(), out.bytes_mut()));
    Ok(outputs)
}
