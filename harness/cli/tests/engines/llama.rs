//! `prefill` and `generate` on each engine. A token alone would hide small faults, so the logits are judged.

use std::collections::BTreeSet;

use overtake_array::ir::Op;
use overtake_array::{
    Array, Builder, DType, Engine, Formatted, HostMemory, Point, Port, Precision, Program,
    SplitMix64, Workload,
};
use overtake_baselines::{Blas, Evaluator, Ndarray};
use overtake_device::Settings;
use overtake_files::{ArrayFile, Gguf};
use overtake_measure::check::Checker;
use overtake_opencl::LaunchPlan;
use overtake_plan::Place;
use overtake_testing::{bytes, call};

use crate::support::{Tested, script};
use crate::trial::{as_card, opencl};

fn llama(name: &str, precision: Precision, settings: &[(&str, &str)]) -> Tested<Formatted> {
    let found = overtake_workloads::all().into_iter().find(|w| w.about().name == name);
    let mut workload = Formatted::new(found.ok_or("no such workload")?, precision);
    workload
        .configure(&settings.iter().map(|&(name, text)| (name.into(), text.into())).collect())?;
    Ok(workload)
}

fn at(batch: u64, flag: &str, size: u64) -> Point {
    Point::from_iter([("batch", batch), (flag, size)])
}

/// `generate`, with its logits in place of its token.
fn with_logits(program: &Program) -> Tested<Program> {
    let mut b = Builder::with_precision(program.precision());
    program.nodes().iter().try_for_each(|node| b.push(node.op.clone()).map(drop))?;
    program.updates().iter().try_for_each(|update| b.update(update.state, update.value))?;
    let Op::Reduce { of, .. } = program.node(program.outputs()[0].value).op else {
        return Err("it chooses no token".into());
    };
    b.output("logits", of)?;
    Ok(b.finish()?)
}

#[test]
fn generate_agrees_on_every_engine_through_its_cache() -> Tested {
    let cases = [
        (Precision::F32, "q4_k", at(1, "depth", 0)),
        (Precision::F32, "q6_k", at(3, "depth", 259)),
        (Precision::F16, "f16", at(2, "depth", 5)),
    ];
    for (precision, format, point) in cases {
        let workload = llama("generate", precision, &[("weights-format", format)])?;
        let program = with_logits(&workload.program(&point)?)?;
        let residents = workload.residents(&point)?;
        let engines: [&mut dyn Engine; 4] = [
            &mut Evaluator::default(),
            &mut Ndarray::default(),
            &mut Blas::default(),
            &mut as_card(2)?,
        ];
        for engine in engines {
            let schedule = engine.schedules(&program).pop().ok_or("no schedule")?;
            let mut session = engine.open(&program, &bytes(&residents), &schedule)?;
            let mut random = SplitMix64::new(1);
            let mut made = Vec::new();
            for _ in 0..3 {
                let mut inputs: Vec<Array> = program.fresh().iter().map(Port::zeros).collect();
                workload.draw(&point, &mut random, &mut inputs);
                made.push((call(&mut *session, &program, &inputs)?, inputs));
            }
            let calls: Vec<_> =
                made.iter().map(|(got, given)| (bytes(given), bytes(got))).collect();
            let checked = Checker::new(&program, bytes(&residents)).judge(&calls)?;
            assert_eq!((checked.calls, checked.widened), (3, 0), "{format}");
        }
    }
    Ok(())
}

#[test]
fn each_token_through_the_cache_gets_the_logits_of_its_whole_prompt() -> Tested {
    let tokens: Vec<i64> = (0..2 * 64).map(|at| at * at % 259).collect();
    let generate = llama("generate", Precision::F64, &[])?;
    let prefill = llama("prefill", Precision::F64, &[])?;
    let open = |workload: &Formatted, program: &Program, point: &Point| -> Tested<_> {
        let residents = workload.residents(point)?;
        Ok(Evaluator::default().open(program, &bytes(&residents), &Default::default())?)
    };
    let point = at(2, "depth", 0);
    let stepping = with_logits(&generate.program(&point)?)?;
    let mut session = open(&generate, &stepping, &point)?;
    // After 64 tokens, a sequence starts again.
    for step in (0..64).chain(0..2) {
        let next = Array::from_ints(&[2, 1], &[tokens[step], tokens[64 + step]]);
        let cached = call(&mut *session, &stepping, &[next])?;
        if step % 21 > 1 {
            continue;
        }
        let point = at(2, "context", step as u64 + 1);
        let whole = prefill.program(&point)?;
        let prompts =
            Array::from_ints(&[2, step + 1], &[&tokens[..=step], &tokens[64..=64 + step]].concat());
        let expected = call(&mut *open(&prefill, &whole, &point)?, &whole, &[prompts])?;
        for at in 0..2 * 259 {
            let [found, expected] =
                [&cached[0], &expected[0]].map(|x| x.dtype().read(x.bytes(), at));
            assert!((found - expected).abs() < 1e-12, "step {step}: {found} against {expected}");
        }
    }
    Ok(())
}

#[test]
fn a_large_model_stays_packed_on_every_engine() -> Tested {
    for (name, point) in [("generate", at(1, "depth", 0)), ("prefill", at(1, "context", 64))] {
        let program = llama(name, Precision::F32, &[("shape", "8b")])?.program(&point)?;
        let weights = program.cost().resident_bytes;
        assert!((4_500_000_000..4_560_000_000).contains(&weights), "{weights}");
        let engines: [&dyn Engine; 3] =
            [&Evaluator::default(), &Ndarray::default(), &Blas::default()];
        for engine in engines {
            assert!(engine.host_bytes(&program)? < weights / 10 * 11, "{name}");
        }
        let plan = LaunchPlan::new(&program, as_card(132)?.facts_mut(), &Settings::default())?;
        assert!(plan.device_bytes() < weights / 10 * 11, "{name}");
    }
    Ok(())
}

#[test]
fn a_token_takes_eight_launches_a_layer_and_never_copies_its_cache() -> Tested {
    let mut card = as_card(132)?;
    card.facts_mut().emulates_groups = false;
    for precision in [Precision::F32, Precision::F16] {
        let workload = llama("generate", precision, &[("shape", "8b")])?;
        let plan = |depth| -> Tested<_> {
            let program = workload.program(&at(1, "depth", depth))?;
            assert_eq!((program.cost().fresh_bytes, program.cost().output_bytes), (8, 8));
            Ok(LaunchPlan::new(&program, card.facts_mut(), &Settings::default())?)
        };
        let [shallow, deep] = [0, 4096].map(plan);
        assert_eq!(shallow?.kernels.len() / 32, 8);
        let deep = deep?;
        let caches = deep.plan.buffers.iter().filter(|b| matches!(b.place, Place::State(_)));
        let one_cache = caches.map(|buffer| buffer.bytes() as u64).max().ok_or("no cache")?;
        assert!(deep.scratch_bytes() < one_cache / 4);
    }
    Ok(())
}

/// An array that `llama_real.py` has saved.
fn prepared(file: &str, name: &str, dtype: DType) -> Tested<Array> {
    let file = ArrayFile::open(script(&format!("target/llama-models/{file}")).as_ref())?;
    Ok(file.get(name).ok_or("no such array")??.read(dtype)?)
}

#[test]
#[ignore = "needs `make test-llama`"]
fn real_smollm2_gives_the_logits_and_the_tokens_of_transformers() -> Tested {
    let folder = script("target/llama-models/smollm2");
    let [prefill, generate] =
        ["prefill", "generate"].map(|name| llama(name, Precision::F32, &[("weights", &folder)]));
    let [prefill, generate] = [prefill?, generate?];
    let prompt = prepared("prompt.npy", "", DType::Int)?;
    let expected = prepared("logits.npy", "", DType::Float)?;
    let greedy = prepared("greedy.npy", "", DType::Int)?;
    let scale = expected.floats().iter().fold(0.0, |most, x| x.abs().max(most));
    let open = |engine: &mut dyn Engine, workload: &Formatted, point: Point| -> Tested<_> {
        let program = workload.program(&point)?;
        let session =
            engine.open(&program, &bytes(&workload.residents(&point)?), &Default::default())?;
        Ok((session, program))
    };
    let logits = |engine: &mut dyn Engine, tokens: &[i64]| -> Tested<Array> {
        let (mut session, program) = open(engine, &prefill, at(1, "context", tokens.len() as u64))?;
        Ok(call(&mut *session, &program, &[Array::from_ints(&[1, tokens.len()], tokens)])?
            .remove(0))
    };
    let engines: [(&str, &mut dyn Engine); 4] = [
        ("evaluator", &mut Evaluator::default()),
        ("ndarray", &mut Ndarray::default()),
        ("blas", &mut Blas::default()),
        ("opencl", &mut opencl(HostMemory::Pinned)?),
    ];
    for (name, engine) in engines {
        let found = logits(engine, prompt.ints())?;
        let errors =
            found.floats().iter().zip(expected.floats()).map(|(x, y)| (x - y).abs() / scale);
        println!("{name}: {:.1e}", errors.clone().fold(0.0, f32::max));
        assert!(errors.into_iter().all(|error| error <= 1e-4), "{name}");

        let (mut session, program) = open(engine, &generate, at(1, "depth", 0))?;
        let mut tokens = prompt.ints().to_vec();
        for fed in 0..prompt.ints().len() + 31 {
            let next = call(&mut *session, &program, &[Array::from_ints(&[1, 1], &[tokens[fed]])])?;
            tokens.extend(next[0].ints().iter().filter(|_| fed + 1 >= prompt.ints().len()));
        }
        assert_eq!(&tokens[prompt.ints().len()..], greedy.ints(), "{name}");
    }
    let mut tokens = prompt.ints().to_vec();
    for &expected in greedy.ints() {
        let found = logits(&mut Blas::default(), &tokens)?;
        assert!(found.floats().iter().all(|&x| x <= found.floats()[expected as usize]));
        tokens.push(expected);
    }
    Ok(())
}

#[test]
#[ignore = "needs `make test-llama`"]
fn real_quantised_files_unpack_exactly_as_the_gguf_package_has_them() -> Tested {
    let mut formats = BTreeSet::new();
    for name in ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_K_M", "Q6_K"] {
        let path = script(&format!("target/llama-models/{name}.gguf"));
        llama("generate", Precision::F32, &[("weights", &path)])?;
        for (key, tensor) in Gguf::open(path.as_ref())?.tensors {
            let tensor = tensor?;
            let expected = prepared(&format!("{name}.npz"), &key, DType::Float)?;
            let mut stored = Array::zeros(tensor.dtype, &tensor.shape);
            tensor.fill(0, stored.bytes_mut())?;
            let mut found = Array::zeros(DType::Float, &tensor.shape);
            tensor.dtype.read_run(stored.bytes(), 0, found.floats_mut());
            assert!(found.floats() == expected.floats(), "{key} in {name}");
            formats.insert(tensor.dtype.to_string());
        }
    }
    assert_eq!(Vec::from_iter(formats), ["bf16", "f16", "f32", "q4_0", "q4_k", "q6_k", "q8_0"]);
    Ok(())
}
