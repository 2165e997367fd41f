//! Each workload is the model that it claims to be: its program against plain loops over its weights.

use std::collections::BTreeMap;

use overtake_array::{Array, Point, Port, SplitMix64};
use overtake_baselines::{Reference, Tensor};
use overtake_testing::bytes;

use crate::support::Tested;

/// One call's arrays by name, and the reference's answer.
struct Call {
    arrays: BTreeMap<String, Array>,
    answer: Vec<f64>,
}

impl Call {
    fn of(name: &str, sizes: &[(&str, u64)], settings: &[(&str, &str)]) -> Tested<Self> {
        let found = overtake_workloads::all().into_iter().find(|w| w.about().name == name);
        let mut workload = found.ok_or("no such workload")?;
        let point = Point::from_iter(sizes.to_vec());
        workload.configure(
            &settings.iter().map(|&(name, text)| (name.into(), text.into())).collect(),
        )?;
        let program = workload.program(&point)?;
        let residents = workload.residents(&point)?;
        let mut fresh: Vec<Array> = program.fresh().iter().map(Port::zeros).collect();
        workload.draw(&point, &mut SplitMix64::new(1), &mut fresh);
        let wanted = [program.outputs()[0].value];
        let answers =
            Reference::new(&program, &bytes(&residents)).evaluate(&bytes(&fresh), &wanted);
        let [Tensor::Floats(answer)] = &answers[..] else { return Err("no floats".into()) };
        let names = program.fresh().into_iter().chain(program.residents()).map(|port| port.name);
        let arrays = names.zip(fresh.into_iter().chain(residents)).collect();
        Ok(Self { arrays, answer: answer.iter().copied().collect() })
    }

    fn all(&self, name: &str) -> Vec<f64> {
        let array = &self.arrays[name];
        (0..array.shape().iter().product())
            .map(|at| array.dtype().read(array.bytes(), at))
            .collect()
    }

    fn rows(&self, name: &str) -> Vec<Vec<f64>> {
        let all = self.all(name);
        all.chunks(all.len() / self.arrays[name].shape()[0]).map(<[f64]>::to_vec).collect()
    }

    /// `x` times the matrix of this name.
    fn times(&self, x: &[f64], name: &str) -> Vec<f64> {
        let rows = self.rows(name);
        (0..rows[0].len())
            .map(|column| x.iter().zip(&rows).map(|(x, row)| x * row[column]).sum())
            .collect()
    }

    #[track_caller]
    fn gives(&self, expected: impl IntoIterator<Item = f64>) {
        let expected = Vec::from_iter(expected);
        assert!(expected.len() == self.answer.len() && expected.iter().any(|x| x.abs() > 0.01));
        for (found, expected) in self.answer.iter().zip(expected) {
            assert!((found - expected).abs() < 1e-10, "{found} against {expected}");
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn plus(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn softmax(x: Vec<f64>) -> Vec<f64> {
    let total: f64 = x.iter().map(|x| x.exp()).sum();
    x.iter().map(|x| x.exp() / total).collect()
}

#[test]
fn cnn() -> Tested {
    let call = Call::of("cnn", &[("batch", 2)], &[])?;
    let weights =
        ["filters", "filter_bias", "dense", "dense_bias"].map(|name| call.all(name).len());
    assert_eq!(weights.iter().sum::<usize>(), 13_610);
    call.gives(call.rows("pictures").iter().flat_map(|picture| {
        let mut pooled = vec![0.0f64; 13 * 13 * 8];
        for (y, x) in (0..26 * 26).map(|at| (at / 26, at % 26)) {
            let window: Vec<f64> =
                (0..9).map(|at| picture[(y + at / 3) * 28 + x + at % 3]).collect();
            let filtered = plus(&call.times(&window, "filters"), &call.all("filter_bias"));
            let pool = &mut pooled[(y / 2 * 13 + x / 2) * 8..];
            pool.iter_mut().zip(filtered).for_each(|(best, cell)| *best = best.max(cell));
        }
        softmax(plus(&call.times(&pooled, "dense"), &call.all("dense_bias")))
    }));
    Ok(())
}

#[test]
fn memory() -> Tested {
    let call = Call::of("memory", &[("table", 101), ("batch", 2), ("context", 4)], &[])?;
    let tokens = call.arrays["tokens"].ints();
    let multipliers = call.arrays["multipliers"].ints();
    let table = call.rows("table");
    let embedding = call.rows("embedding");
    call.gives((0..8).flat_map(|at| {
        let ids = [2, 2, 3, 3].into_iter().enumerate().map(|(hash, order)| {
            let terms = (0..order.min(at % 4 + 1))
                .map(|back| tokens[at - back] * multipliers[4 * back + hash]);
            terms.sum::<i64>() as usize % 101
        });
        let found: Vec<f64> = ids.flat_map(|id| table[id].clone()).collect();
        let state = &embedding[tokens[at] as usize];
        let key = call.times(&found, "key");
        let size = |x: &[f64]| (dot(x, x) / 128.0 + 1e-5).sqrt();
        let gate =
            1.0 / (1.0 + (-dot(state, &key) / size(state) / size(&key) / 128f64.sqrt()).exp());
        plus(state, &call.times(&found, "value").iter().map(|x| gate * x).collect::<Vec<_>>())
    }));
    Ok(())
}

#[test]
fn experts() -> Tested {
    let call = Call::of("experts", &[("batch", 5), ("width", 3)], &[])?;
    call.gives(call.rows("tokens").iter().flat_map(|token| {
        let gates = softmax(call.times(token, "router"));
        let mut order = Vec::from_iter(0..16);
        order.sort_by(|&a, &b| gates[b].total_cmp(&gates[a]));
        let gate = |expert| if order[..2].contains(&expert) { gates[expert] } else { 0.0 };
        let inner = call.times(token, "up").into_iter().enumerate();
        let kept = gates[order[0]] + gates[order[1]];
        call.times(&Vec::from_iter(inner.map(|(at, x)| x.max(0.0) * gate(at / 6) / kept)), "down")
    }));
    Ok(())
}

#[test]
fn decode_in_each_format_keeps_the_tokens_size() -> Tested {
    for (format, bits) in [("f32", 32), ("f16", 16), ("int8", 8), ("int4", 4), ("ternary", 2)] {
        let call =
            Call::of("decode", &[("width", 64), ("layers", 1)], &[("weights-format", format)])?;
        assert_eq!(8 * call.arrays["layer0.up"].bytes().len(), bits * 4 * 64 * 64);
        let product = |x: &[f64], name: &str| -> Vec<f64> {
            let scales =
                if bits <= 8 { call.all(&format!("{name}.scales")) } else { vec![1.0; 256] };
            call.rows(name).iter().zip(scales).map(|(row, scale)| scale * dot(row, x)).collect()
        };
        let inner: Vec<f64> =
            product(&call.all("token"), "layer0.up").iter().map(|x| x.max(0.0)).collect();
        let change = product(&inner, "layer0.down");
        assert!((0.2..1.2).contains(&(dot(&change, &change) / 64.0)), "{format}");
        call.gives(plus(&change, &call.all("token")));
    }
    Ok(())
}

#[test]
fn the_small_ones() -> Tested {
    let of = |name| Call::of(name, &[("batch", 9)], &[]);
    let call = of("saxpy")?;
    call.gives(call.all("x").iter().zip(call.all("y")).map(|(x, y)| 2.5 * x + y));
    let call = of("sum")?;
    call.gives([call.all("x").iter().sum()]);
    let call = of("pipeline")?;
    call.gives([call.all("x").iter().zip(call.all("w")).map(|(x, w)| (x + x * w).max(0.0)).sum()]);
    let call = of("chain")?;
    call.gives(call.all("x").iter().map(|x| (2.0 * x + 0.5).max(0.0)));
    let call = of("dense")?;
    let layer = |x: Vec<f64>| plus(&call.times(&x, "w"), &call.all("bias"));
    call.gives(call.rows("x").into_iter().flat_map(layer).map(|y| y.max(0.0)));
    let call = of("inner")?;
    call.gives(call.rows("x").iter().flat_map(|x| call.times(x, "w")));
    let call = of("softmax")?;
    call.gives(call.rows("x").into_iter().flat_map(softmax));
    Ok(())
}
