//! Products whose rows each choose a matrix, as sparse experts' do.

use overtake_array::{Engine, HostMemory, Schedule, SplitMix64};
use overtake_baselines::{Blas, Ndarray};
use overtake_measure::check::Checker;
use overtake_testing::{bytes, call, random_arrays, shapes};

use crate::support::Tested;
use crate::trial::{as_card, opencl, planned_and_agreed, workload};

const MATRICES: usize = 11;
const ROWS: usize = 1031;

#[test]
fn any_routing_gets_the_right_answer_however_uneven() -> Tested {
    let routings: [fn(usize) -> usize; 6] = [
        |row| row % MATRICES,
        |_| 0,
        |_| MATRICES - 1,
        |row| if row == 500 { 7 } else { 3 },
        |row| row.trailing_zeros() as usize % MATRICES,
        // Each group ends where a tile does.
        |row| row / 128,
    ];
    let mut engines: [Box<dyn Engine>; 4] = [
        Box::new(Ndarray::default()),
        Box::new(Blas::default()),
        Box::new(opencl(HostMemory::Pinned)?),
        Box::new(as_card(2)?),
    ];
    let mut random = SplitMix64::new(1);
    for (columns, template) in [(68, "tiled product"), (3, "direct product")] {
        let program = shapes::routed([MATRICES, ROWS, 37, columns])?;
        let stack = random_arrays(&program.residents(), &mut random);
        let checker = Checker::new(&program, bytes(&stack));
        for engine in &mut engines {
            for schedule in engine.schedules(&program) {
                let mut session = engine.open(&program, &bytes(&stack), &schedule)?;
                for (nth, route) in routings.iter().enumerate() {
                    let mut inputs = random_arrays(&program.fresh(), &mut random);
                    (0..ROWS).for_each(|row| inputs[1].ints_mut()[row] = route(row) as i64);
                    let outputs = call(&mut *session, &program, &inputs)?;
                    let judged = checker.judge(&[(bytes(&inputs), bytes(&outputs))]);
                    judged.map_err(|missing| format!("routing {nth}, {schedule:?}: {missing}"))?;
                }
            }
        }
        let stages = planned_and_agreed(&mut as_card(2)?, &program, &Schedule::default())?;
        assert!(stages.iter().any(|words| words.starts_with(template)), "{stages:?}");
    }
    Ok(())
}

#[test]
fn sparse_experts_give_the_dense_answers_for_a_fraction_of_the_operations() -> Tested {
    let sizes = [("batch", 67), ("width", 24), ("experts", 64)];
    let (dense, dense_weights) = workload("experts", &sizes)?;
    let (sparse, weights) = workload("sparse-experts", &sizes)?;
    let tokens = random_arrays(&sparse.fresh(), &mut SplitMix64::new(1));
    let mut session = Blas::default().open(&sparse, &bytes(&weights), &Schedule::default())?;
    let mixed = call(&mut *session, &sparse, &tokens)?;
    Checker::new(&dense, bytes(&dense_weights)).judge(&[(bytes(&tokens), bytes(&mixed))])?;
    assert!(20 * sparse.cost().operations < dense.cost().operations);
    Ok(())
}
