//! Gradients against central differences, in f64 on the reference.

use overtake_array::DType::{Double, Float, Int};
use overtake_array::{Array, Builder, Precision, Program, ProgramError, SplitMix64, Value};
use overtake_baselines::{Reference, Tensor};
use overtake_testing::{bytes, random_arrays};

use crate::support::Tested;
use crate::trial::workload;

const STEP: f64 = 1e-6;

type Body = fn(&mut Builder, Value, Value) -> Result<Value, ProgramError>;
type Scatter = fn(&mut Builder, Value, Value, Value) -> Result<Value, ProgramError>;

fn numbers(program: &Program, [fresh, residents]: [&[Array]; 2], value: Value) -> Vec<f64> {
    match &Reference::new(program, &bytes(residents)).evaluate(&bytes(fresh), &[value])[0] {
        Tensor::Floats(floats) => floats.iter().copied().collect(),
        Tensor::Ints(_) => panic!("a gradient is of floats"),
    }
}

/// How the first output moves with each element of one resident.
fn differences(program: &Program, [fresh, residents]: [&[Array]; 2], index: usize) -> Vec<f64> {
    let each = (0..residents[index].bytes().len() / 8).map(|at| {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut moved = residents.to_vec();
            let cells = moved[index].bytes_mut();
            Double.write(cells, at, Double.read(cells, at) + step);
            numbers(program, [fresh, &moved], program.outputs()[0].value).iter().sum::<f64>()
        });
        (above - below) / (2.0 * STEP)
    });
    each.collect()
}

#[track_caller]
fn assert_near(name: &str, found: &[f64], expected: &[f64]) {
    let scale = expected.iter().fold(0.0, |scale, x| x.abs().max(scale));
    assert!(scale > 1e-4 && found.len() == expected.len(), "{name} has no gradient to test");
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-6 * scale, "{name}: {found} against {expected}");
    }
}

/// Five rows go into a table of ten. Some of their ids repeat, and some lie outside.
fn scattered(b: &mut Builder, x: Value, y: Value, scatter: Scatter) -> Result<Value, ProgramError> {
    let ids = b.fresh("ids", Int, &[5])?;
    let table = b.reshape(x, &[10, 4])?;
    let rows = b.broadcast(y, &[5, 4])?;
    scatter(b, table, ids, rows)
}

#[test]
fn every_operation_and_layer() -> Tested {
    // x is [2, 5, 4], and y is [5, 1].
    let cases: &[(&str, Body)] = &[
        ("functions", |b, x, y| {
            let mut sum = b.mul(x, y)?;
            for function in [
                Builder::neg,
                Builder::abs,
                Builder::exp,
                Builder::tanh,
                Builder::sigmoid,
                Builder::erf,
                Builder::sin,
                Builder::cos,
                Builder::atan,
                Builder::floor,
            ] {
                let term = function(b, x)?;
                sum = b.add(sum, term)?;
            }
            Ok(sum)
        }),
        ("log, sqrt and div", |b, x, y| {
            let x = b.shift(x, 3.0)?;
            let y = b.shift(y, 3.0)?;
            let log = b.log(x)?;
            let root = b.sqrt(y)?;
            b.div(log, root)
        }),
        ("max and min", |b, x, y| {
            let high = b.max(x, y)?;
            let low = b.min(y, x)?;
            let high = b.scale(high, 3.0)?;
            b.sub(high, low)
        }),
        ("select", |b, x, y| {
            let mask = b.less(y, x)?;
            b.select(mask, x, y)
        }),
        ("views", |b, x, y| {
            let wide = b.broadcast(y, &[2, 5, 4])?;
            let turned = b.transpose(x, &[2, 0, 1])?;
            let wide = b.reshape(wide, &[4, 2, 5])?;
            b.mul(turned, wide)
        }),
        ("slices", |b, x, y| {
            let odd = b.slice(x, 1, 1..5, 2)?;
            let late = b.slice(y, 0, 3..5, 1)?;
            b.mul(odd, late)
        }),
        ("slices that cover an axis", |b, x, y| {
            let front = b.slice(x, 2, 0..1, 1)?;
            let back = b.slice(x, 2, 1..4, 1)?;
            let both = b.mul(back, front)?;
            b.mul(both, y)
        }),
        ("windows and concat", |b, x, y| {
            let x = b.windows(x, 1, 3, 2)?;
            let y = b.windows(y, 0, 3, 2)?;
            let y = b.broadcast(y, &[2, 2, 3, 1])?;
            b.concat(&[y, x, y], 3)
        }),
        ("gather", |b, x, y| {
            let ids = b.fresh("ids", Int, &[3, 7])?;
            let table = b.transpose(x, &[1, 0, 2])?;
            let table = b.reshape(table, &[5, 8])?;
            let rows = b.gather(table, ids)?;
            let factors = b.gather(y, ids)?;
            b.mul(rows, factors)
        }),
        ("scatter-add", |b, x, y| scattered(b, x, y, Builder::scatter_add)),
        ("scatter", |b, x, y| scattered(b, x, y, Builder::scatter)),
        ("gathered products", |b, x, y| {
            let ids = b.fresh("ids", Int, &[3, 7])?;
            let row = b.reshape(y, &[5])?;
            let factors = b.fresh("factors", Float, &[3, 7, 5])?;
            let rows = b.mul(factors, row)?;
            b.gather_matmul(rows, x, ids)
        }),
        ("overlapping windows, pooled", |b, x, y| {
            let x = b.mul(x, y)?;
            let x = b.windows(x, 2, 2, 1)?;
            let x = b.windows(x, 1, 3, 1)?;
            let x = b.largest(x, 4)?;
            b.largest(x, 2)
        }),
        ("GELU", |b, x, y| {
            let x = b.mul(x, y)?;
            b.gelu(x)
        }),
        ("cross-entropy", |b, x, y| {
            let targets = b.fresh("targets", Int, &[2, 5])?;
            let classes = b.int(4)?;
            let targets = b.modulo(targets, classes)?;
            let logits = b.mul(x, y)?;
            b.cross_entropy(logits, targets)
        }),
        ("a checkpoint within a checkpoint", |b, x, y| {
            b.checkpoint(|b| {
                let normed = b.layer_norm(x, 0.1)?;
                let gated = b.gelu(normed)?;
                b.mul(gated, y)
            })
        }),
        ("products", |b, x, y| {
            let turned = b.transpose(x, &[0, 2, 1])?;
            let square = b.matmul(x, turned)?;
            b.matmul(square, y)
        }),
        ("reductions", |b, x, y| {
            let x = b.mul(x, y)?;
            let largest = b.largest(x, 1)?;
            let sum = b.sum(x, 0)?;
            b.mul(largest, sum)
        }),
        ("top-k", |b, x, y| {
            let x = b.mul(x, y)?;
            Ok(b.top_k(x, 2)?.1)
        }),
        ("layers", |b, x, y| {
            let x = b.mul(x, y)?;
            let parts =
                [b.softmax(x)?, b.log_softmax(x)?, b.rms_norm(x, 0.1)?, b.layer_norm(x, 0.1)?];
            b.concat(&parts, 0)
        }),
    ];
    for (name, body) in cases {
        let mut b = Builder::with_precision(Precision::F64);
        let by = [b.resident("x", Float, &[2, 5, 4])?, b.resident("y", Float, &[5, 1])?];
        let result = body(&mut b, by[0], by[1])?;
        // Unequal weights, or a gradient in the wrong place would pass.
        let shape = b.shape(result).to_vec();
        let weights = b.fresh("weights", Float, &shape)?;
        let loss = b.mul(result, weights)?;
        b.output("loss", loss)?;
        for (gradient, name) in b.gradients(loss, &by)?.into_iter().zip(["dx", "dy"]) {
            b.output(name, gradient)?;
        }
        let program = b.finish()?;
        let mut random = SplitMix64::new(5);
        let arrays = [program.fresh(), program.residents()].map(|p| random_arrays(&p, &mut random));
        let arrays = [&arrays[0][..], &arrays[1]];
        for index in 0..2 {
            let found = numbers(&program, arrays, program.outputs()[1 + index].value);
            assert_near(name, &found, &differences(&program, arrays, index));
        }
    }
    Ok(())
}

fn in_f64(name: &str, sizes: &[(&str, u64)]) -> Tested<(Program, Vec<Array>)> {
    let (program, first) = workload(name, sizes)?;
    let program = program.with_precision(Precision::F64)?;
    let mut state: Vec<Array> = program.residents().iter().map(|port| port.zeros()).collect();
    for (wide, narrow) in state.iter_mut().zip(&first) {
        wide.convert_from(narrow).map_err(|_| "too large")?;
    }
    Ok((program, state))
}

/// After one step, a first moment is a tenth of the gradient of the losses' sum. Each weight's is
/// held against the loss's slope in a random direction.
#[test]
fn the_cnn_and_gpt2_descend_their_losses_gradients() -> Tested {
    let gpt2 = [("width", 8), ("layers", 2), ("batch", 2), ("context", 5), ("vocab", 7)];
    let mut random = SplitMix64::new(3);
    for (name, sizes, losses) in
        [("cnn-train", &[("batch", 3)][..], 3.0), ("gpt2-train", &gpt2, 8.0)]
    {
        let (program, mut state) = in_f64(name, sizes)?;
        let ports = program.residents();
        let mut fresh = random_arrays(&program.fresh(), &mut random);
        fresh
            .last_mut()
            .ok_or("no ids")?
            .ints_mut()
            .iter_mut()
            .for_each(|id| *id = id.rem_euclid(7));
        let weights = ports.iter().take_while(|port| !port.name.starts_with("adam.")).count();
        // Biases of zero and gains of one would hide faults.
        for (weight, noise) in state.iter_mut().zip(random_arrays(&ports[..weights], &mut random)) {
            move_along(weight, &noise, 0.2);
        }
        for (index, way) in random_arrays(&ports[..weights], &mut random).iter().enumerate() {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut moved = state.clone();
                move_along(&mut moved[index], way, step / 10.0);
                numbers(&program, [&fresh, &moved], program.outputs()[0].value)[0]
            });
            let moment = format!("adam.first.{}", ports[index].name);
            let port = ports.iter().find(|port| port.name == moment).ok_or("no moment")?;
            let update = program.updates().iter().find(|update| update.state == port.value);
            let first = numbers(&program, [&fresh, &state], update.ok_or("no update")?.value);
            let along = first.iter().enumerate().map(|(at, m)| m * Double.read(way.bytes(), at));
            let expected = losses * (above - below) / (2.0 * STEP);
            assert_near(&moment, &[along.sum()], &[expected]);
        }
    }
    Ok(())
}

fn move_along(array: &mut Array, way: &Array, distance: f64) {
    let cells = array.bytes_mut();
    for at in 0..cells.len() / 8 {
        Double.write(cells, at, Double.read(cells, at) + distance * Double.read(way.bytes(), at));
    }
}

#[test]
fn a_training_step_is_adam_on_the_losses_gradient() -> Tested {
    let sizes =
        [("width", 4), ("layers", 2), ("batch", 2), ("context", 3), ("vocab", 5), ("heads", 2)];
    let (program, mut state) = in_f64("train-step", &sizes)?;
    let ports = program.residents();
    let weights = ports.iter().take_while(|port| !port.name.starts_with("adam.")).count();
    let mut moments: Vec<_> =
        state.iter().map(|array| vec![[0.0; 2]; array.bytes().len() / 8]).collect();

    for (step, ids) in (1..).zip([[0, 3, 1, 4, 4, 2], [2, 1, 0, 0, 3, 4]]) {
        let fresh = [ids, ids.map(|id| (id + 2) % 5)].map(|ids| Array::from_ints(&[2, 3], &ids));
        let next = |index: usize| {
            let update = program.updates().iter().find(|update| update.state == ports[index].value);
            numbers(&program, [&fresh, &state], update.expect("all of it is state").value)
        };
        for index in 0..weights {
            let name = &ports[index].name;
            let before = state[index].bytes();
            let mut expected = Vec::new();
            for (slope, [m, v]) in
                differences(&program, [&fresh, &state], index).into_iter().zip(&mut moments[index])
            {
                // The loss is a mean over six tokens, and the gradient that of their sum.
                *m = 0.9 * *m + 0.1 * 6.0 * slope;
                *v = 0.999 * *v + 0.001 * (6.0 * slope).powi(2);
                let m = *m / (1.0 - 0.9f64.powi(step));
                let v = *v / (1.0 - 0.999f64.powi(step));
                expected.push(-0.16 / 4.0 * m / (v.sqrt() + 1e-8));
            }
            let moment = ports.iter().position(|port| port.name == format!("adam.first.{name}"));
            let means: Vec<f64> = moments[index].iter().map(|[m, _]| *m).collect();
            assert_near(name, &next(moment.ok_or("no moment")?), &means);
            for (at, (after, expected)) in next(index).into_iter().zip(expected).enumerate() {
                // Where a gradient is almost nothing, its rounding decides the step.
                let moved = after - Double.read(before, at);
                assert!(means[at].abs() < 1e-4 || (moved - expected).abs() < 1e-4, "{name}[{at}]");
            }
        }
        let after: Vec<Vec<f64>> = (0..ports.len()).map(next).collect();
        for (array, numbers) in state.iter_mut().zip(after) {
            array.bytes_mut().copy_from_slice(bytemuck::cast_slice(&numbers));
        }
    }
    Ok(())
}
