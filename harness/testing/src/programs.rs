//! Lists of programs.

use overtake_array::{Precision, Program, SplitMix64, Value};
use overtake_baselines::{Reference, Tensor};

use crate::{Tested, bytes, generator, random_arrays, shapes};

const MOST_ELEMENTS: usize = 150_000;

/// `OVERTAKE_SEEDS=10` runs ten times as many, and 0.1 a tenth.
pub fn programs(usual: u64) -> Tested<Vec<Program>> {
    let factor: f64 = std::env::var("OVERTAKE_SEEDS").map_or(Ok(1.0), |text| text.parse())?;
    Ok((0..(usual as f64 * factor).ceil() as u64)
        .map(|seed| generator::program(seed, MOST_ELEMENTS))
        .collect::<Result<_, _>>()?)
}

/// Without those that come near overflowing a half.
pub fn converted(programs: &[Program], precision: Precision) -> Tested<Vec<Program>> {
    let fits = |program: &&Program| {
        let mut random = SplitMix64::new(1);
        let [fresh, residents] =
            [program.fresh(), program.residents()].map(|p| random_arrays(&p, &mut random));
        let all: Vec<Value> = (0..program.nodes().len()).map(Value).collect();
        let values = Reference::new(program, &bytes(&residents)).evaluate(&bytes(&fresh), &all);
        values
            .iter()
            .all(|value| !matches!(value, Tensor::Floats(x) if x.iter().any(|x| x.abs() > 2e4)))
    };
    let each =
        programs.iter().filter(fits).map(|program| program.clone().with_precision(precision));
    Ok(each.collect::<Result<_, _>>()?)
}

/// One of each template that random programs seldom reach.
pub fn templates() -> Tested<Vec<Program>> {
    Ok(vec![
        shapes::product([1, 132, 36, 124], [false, false])?,
        shapes::product([2, 61, 19, 60], [true, true])?,
        shapes::search([1, 256, 131, 3], true)?,
        shapes::search([68, 36, 259, 5], true)?,
        shapes::attention([2, 3, 5, 8, 19, 16])?,
        shapes::states(3, 5)?,
        shapes::attention([1, 2, 35, 8, 41, 8])?,
        shapes::convolutions([2, 7, 8, 8])?,
    ])
}
