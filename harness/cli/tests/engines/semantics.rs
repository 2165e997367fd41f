//! Corners of the operations' meaning, against answers worked out by hand.

use overtake_array::DType::{Float, Int};
use overtake_array::{Array, Builder, Engine, EngineError, HostMemory, Program, Schedule};
use overtake_baselines::{Blas, Evaluator, Ndarray};
use overtake_mojo::{Cache, Compiler, Mojo, Wanted};
use overtake_testing::{bytes, call};

use crate::support::Tested;
use crate::trial::{as_card, opencl};

/// `mojo` comes last, where its compiler is named, as `make test-mojo` does.
fn engines() -> Tested<Vec<Box<dyn Engine>>> {
    let device = opencl(HostMemory::Pinned)?;
    let card = as_card(2)?;
    let mut all: Vec<Box<dyn Engine>> = vec![
        Box::new(Evaluator::default()),
        Box::new(Ndarray::default()),
        Box::new(Blas::default()),
        Box::new(device),
        Box::new(card),
    ];
    if std::env::var_os("OVERTAKE_MOJO").is_some() {
        let version = Compiler::usual().version();
        let cache = Cache::find(env!("CARGO_TARGET_TMPDIR").as_ref(), version.as_deref())?;
        all.push(Box::new(Mojo::new(cache, &Wanted::Any, HostMemory::Pinned)?));
    }
    Ok(all)
}

fn assert_ints(program: &Program, inputs: &[Array], expected: &[&[i64]]) -> Tested {
    for mut engine in engines()? {
        let outputs =
            call(&mut *engine.open(program, &[], &Schedule::default())?, program, inputs)?;
        let outputs: Vec<&[i64]> = outputs.iter().map(Array::ints).collect();
        assert_eq!(outputs, expected, "{}", engine.identity().library);
    }
    Ok(())
}

#[test]
fn integers_are_exact_wrap_and_divide_downward() -> Tested {
    const BIG: i64 = (1 << 53) + 1;
    let mut b = Builder::new();
    let x = b.fresh("x", Int, &[6])?;
    let y = b.fresh("y", Int, &[6])?;
    for (name, value) in [("div", b.div(x, y)?), ("mod", b.modulo(x, y)?), ("add", b.add(x, y)?)] {
        b.output(name, value)?;
    }
    let inputs =
        [[7, -7, 7, 5, i64::MIN, BIG], [2, 2, -2, 0, -1, 2]].map(|n| Array::from_ints(&[6], &n));
    let expected: [&[i64]; 3] = [
        &[3, -4, -4, 0, i64::MIN, 1 << 52],
        &[1, 1, -1, 0, 0, 1],
        &[9, -5, 5, 5, i64::MAX, BIG + 2],
    ];
    assert_ints(&b.finish()?, &inputs, &expected)
}

#[test]
fn the_smallest_integer_is_its_own_negation_and_magnitude() -> Tested {
    let mut b = Builder::new();
    let x = b.fresh("x", Int, &[3])?;
    for (name, value) in [("neg", b.neg(x)?), ("abs", b.abs(x)?)] {
        b.output(name, value)?;
    }
    let inputs = [Array::from_ints(&[3], &[-7, 7, i64::MIN])];
    assert_ints(&b.finish()?, &inputs, &[&[7, -7, i64::MIN], &[7, 7, i64::MIN]])
}

#[test]
fn argmax_takes_the_first_of_equals_and_ids_stay_in_their_table() -> Tested {
    let mut b = Builder::new();
    let x = b.fresh("x", Float, &[1, 1031])?;
    let ids = b.fresh("ids", Int, &[3])?;
    let best = b.argmax(x, 1)?;
    b.output("best", best)?;
    let table = b.iota(5)?;
    let rows = b.gather(table, ids)?;
    b.output("rows", rows)?;
    let mut x = Array::from_floats(&[1, 1031], &[-3.0; 1031]);
    [258, 513, 1030].into_iter().for_each(|at| x.floats_mut()[at] = -1.0);
    assert_ints(
        &b.finish()?,
        &[x, Array::from_ints(&[3], &[i64::MIN, 2, 1 << 32])],
        &[&[258], &[0, 2, 4]],
    )
}

#[test]
fn a_scatter_adds_all_the_rows_of_an_id_or_keeps_the_last() -> Tested {
    let mut b = Builder::new();
    let table = b.fresh("table", Float, &[4, 2])?;
    let ids = b.fresh("ids", Int, &[5])?;
    let rows = b.fresh("rows", Float, &[5, 2])?;
    let added = b.scatter_add(table, ids, rows)?;
    let replaced = b.scatter(table, ids, rows)?;
    for (name, value) in [("added", added), ("replaced", replaced)] {
        let whole = b.to_int(value)?;
        b.output(name, whole)?;
    }
    let inputs = [
        Array::from_floats(&[4, 2], &[100.0, 200.0, 300.0, 400.0, 500.0, 600.0, 700.0, 800.0]),
        Array::from_ints(&[5], &[2, i64::MIN, 2, 1 << 32, 0]),
        Array::from_floats(&[5, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0]),
    ];
    let added = [112, 214, 300, 400, 506, 608, 707, 808];
    assert_ints(&b.finish()?, &inputs, &[&added, &[9, 10, 300, 400, 5, 6, 7, 8]])
}

#[test]
fn a_nan_passes_through_every_operation_that_could_drop_it() -> Tested {
    // Row r holds a NaN at the rth of these places, and the last row has none.
    for (length, places) in [(5, [0, 2, 4]), (67, [0, 17, 66]), (9001, [0, 4500, 9000])] {
        let mut b = Builder::new();
        let x = b.fresh("x", Float, &[4, length])?;
        let zero = b.sub(x, x)?;
        let zero = b.less(zero, zero)?;
        let turned = b.transpose(x, &[1, 0])?;
        let largest = b.largest(x, 1)?;
        let mut whole = vec![b.max(x, zero)?, b.max(zero, x)?, b.min(x, zero)?];
        whole.extend([b.min(zero, x)?, b.exp(x)?, b.tanh(x)?, b.sigmoid(x)?, b.erf(x)?]);
        whole.extend([b.sin(x)?, b.cos(x)?, b.atan(x)?]);
        let mut by_row = vec![largest, b.largest(turned, 0)?];
        // A comparison with the row's largest holds nowhere if that is NaN.
        let below = b.less_equal(x, largest)?;
        let below = b.sum(below, 1)?;
        let exact = [b.argmax(x, 1)?, b.argmax(turned, 0)?, below];
        whole.append(&mut by_row);
        for (nth, &value) in whole.iter().chain(&exact).enumerate() {
            b.output(&format!("out{nth}"), value)?;
        }
        let program = b.finish()?;
        let mut x = Array::from_floats(&[4, length], &vec![-1.0; 4 * length]);
        let spoiled = [0, 1, 2].map(|row| row * length + places[row]);
        spoiled.iter().for_each(|&at| x.floats_mut()[at] = f32::NAN);
        for mut engine in engines()? {
            let mut session = engine.open(&program, &[], &Schedule::default())?;
            let outputs = call(&mut *session, &program, std::slice::from_ref(&x))?;
            let library = engine.identity().library;
            for (nth, output) in outputs[..13].iter().enumerate() {
                let floats = output.floats();
                let nans: Vec<_> = (0..floats.len()).filter(|&at| floats[at].is_nan()).collect();
                assert_eq!(nans, if nth < 11 { spoiled } else { [0, 1, 2] }, "{nth} on {library}");
            }
            let first = [places[0], places[1], places[2], 0].map(|at| at as i64);
            assert_eq!([outputs[13].ints(), outputs[14].ints()], [first; 2], "{library}");
            assert_eq!(outputs[15].floats(), [0.0, 0.0, 0.0, length as f32], "{library}");
        }
    }
    Ok(())
}

#[test]
fn updates_read_the_old_state_even_when_they_swap_it() -> Tested {
    let mut b = Builder::new();
    let left = b.state("left", Int, &[2, 2])?;
    let right = b.state("right", Int, &[2, 2])?;
    let flipped = b.transpose(left, &[1, 0])?;
    b.update(left, right)?;
    b.update(right, flipped)?;
    b.output("left", left)?;
    let program = b.finish()?;
    let first = [[1, 2, 3, 4], [5, 6, 7, 8]].map(|n| Array::from_ints(&[2, 2], &n));
    for mut engine in engines()? {
        let mut session = engine.open(&program, &bytes(&first), &Schedule::default())?;
        for expected in [[1, 2, 3, 4], [5, 6, 7, 8], [1, 3, 2, 4]] {
            assert_eq!(call(&mut *session, &program, &[])?[0].ints(), expected);
        }
    }
    Ok(())
}

#[test]
fn positions_beyond_32_bits_do_not_wrap() -> Tested {
    let mut b = Builder::new();
    let range = b.iota(1 << 34)?;
    let far = b.slice(range, 0, 1..1 << 34, 1 << 32)?;
    b.output("far", far)?;
    let program = b.finish()?;
    // The evaluator and ndarray would hold the whole range, and say so beforehand.
    let mut engines = engines()?;
    let (whole_array, fused) = engines.split_at_mut(2);
    for engine in whole_array {
        assert!(engine.host_bytes(&program)? >= 8 << 34);
    }
    let (fused, mojo) = fused.split_at_mut(3);
    for engine in mojo {
        assert!(matches!(engine.host_bytes(&program), Err(EngineError::TooLarge(_))));
    }
    for engine in fused {
        let outputs = call(&mut *engine.open(&program, &[], &Schedule::default())?, &program, &[])?;
        assert_eq!(outputs[0].ints(), [0, 1, 2, 3].map(|n| (n << 32) + 1));
    }
    Ok(())
}

#[test]
fn a_long_sum_of_alike_terms_does_not_drift() -> Tested {
    const TERMS: usize = 30_000;
    for shape in [&[TERMS][..], &[TERMS, 3]] {
        let mut b = Builder::new();
        let x = b.fresh("x", Float, shape)?;
        let total = b.sum(x, 0)?;
        b.output("total", total)?;
        let program = b.finish()?;
        let inputs = [Array::from_floats(shape, &vec![0.1; shape.iter().product()])];
        for mut engine in engines()? {
            let mut session = engine.open(&program, &[], &Schedule::default())?;
            let total = call(&mut *session, &program, &inputs)?[0].floats()[0];
            let library = engine.identity().library;
            assert!((total / 3000.0 - 1.0).abs() < 5e-6, "{total} of {shape:?} on {library}");
        }
    }
    Ok(())
}
