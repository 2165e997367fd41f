//! What the harness spends on each sample, outside the clock, and the CPU engine's inner loops.

mod support;

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{BatchSize, Criterion, Throughput};
use overtake_array::DType::Float;
use overtake_array::{Array, Builder, Point, Port, ProgramError, Schedule, SplitMix64, Value};
use overtake_measure::check::scan;
use overtake_measure::{fingerprint, worker};
use support::{Benched, Caller};

const BATCH: u64 = 256;

fn main() -> Benched {
    support::remove_handicap()?;
    let brief = Criterion::default().warm_up_time(Duration::from_millis(500));
    let mut criterion = brief.measurement_time(Duration::from_secs(2)).configure_from_args();
    samples(&mut criterion)?;
    loops(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}

/// For the world model at batch 256.
fn samples(criterion: &mut Criterion) -> Benched {
    let workload = overtake_workloads::all().swap_remove(0);
    let point = Point::default().with(Point::BATCH, BATCH);
    let program = workload.program(&point)?;
    let ports = program.outputs();
    let mut random = SplitMix64::new(1);
    let empty = |ports: &[Port]| ports.iter().map(Port::zeros).collect::<Vec<_>>();
    let mut inputs = empty(&program.fresh());
    let mut outputs = empty(&ports);

    let mut group = criterion.benchmark_group("sample");
    group.bench_function("clock", |b| b.iter(|| black_box(Instant::now()).elapsed()));
    group.bench_function("draw", |b| b.iter(|| workload.draw(&point, &mut random, &mut inputs)));
    group.bench_function("fingerprint", |b| {
        let fresh = || {
            workload.draw(&point, &mut random, &mut inputs);
            inputs.clone()
        };
        b.iter_batched_ref(fresh, |batch| fingerprint(batch), BatchSize::PerIteration);
    });
    group
        .bench_function("poison", |b| b.iter(|| worker::poison(black_box(outputs[0].bytes_mut()))));
    group.bench_function("scan", |b| {
        let fresh = || uniform(&mut random, &ports[0].shape);
        b.iter_batched_ref(
            fresh,
            |output| scan(&ports, &[output.bytes()]),
            BatchSize::PerIteration,
        );
    });
    group.finish();
    Ok(())
}

type Body = fn(&mut Builder, Value) -> Result<Value, ProgramError>;

/// On one thread, over 256 rows of 256.
fn loops(criterion: &mut Criterion) -> Benched {
    let bodies: [(&str, Body); 6] = [
        ("sigmoid", |b, x| b.sigmoid(x)),
        ("tanh", |b, x| b.tanh(x)),
        ("softmax", |b, x| b.softmax(x)),
        ("layer-norm", |b, x| b.layer_norm(x, 1e-5)),
        ("top-10", |b, x| Ok(b.top_k(x, 10)?.0)),
        ("product", |b, x| b.matmul(x, x)),
    ];
    let shape = [BATCH as usize; 2];
    let mut group = criterion.benchmark_group("blas");
    group.throughput(Throughput::Elements(BATCH * BATCH));
    for (name, body) in bodies {
        let mut builder = Builder::new();
        let x = builder.fresh("x", Float, &shape)?;
        let y = body(&mut builder, x)?;
        builder.output("y", y)?;
        let mut schedule = Schedule::default();
        schedule.threads = Some(1);
        let draw =
            |random: &mut SplitMix64, inputs: &mut [Array]| inputs[0] = uniform(random, &shape);
        let mut caller = Caller::new(&builder.finish()?, &[], &schedule, draw)?;
        group.bench_function(name, |b| caller.time(b));
    }
    group.finish();
    Ok(())
}

fn uniform(random: &mut SplitMix64, shape: &[usize]) -> Array {
    let mut array = Array::zeros(Float, shape);
    array.floats_mut().fill_with(|| random.uniform() as f32 * 4.0 - 2.0);
    array
}
