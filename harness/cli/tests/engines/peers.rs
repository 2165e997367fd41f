//! The peers run any program. They share no code with the evaluator, so this also checks the
//! reference itself. `make test-torch` and `make test-mlx` run those that need more than NumPy.

use std::process::Command;

use overtake_array::{DType, Precision, Program, Schedule};
use overtake_testing::{converted, programs, shapes, templates};

use crate::support::{Tested, assert_says, peer_python, python, repository, script, spec};
use crate::trial::{agree_in_worker, agree_in_worker_under, workload};

/// Random programs, and some of each other format.
fn in_every_format() -> Tested<Vec<Program>> {
    let mut all = [programs(300)?, templates()?].concat();
    all.push(shapes::narrow_ports(3, 7)?);
    for precision in [Precision::F16, Precision::F64] {
        all.extend(converted(&[programs(40)?, templates()?].concat(), precision)?);
    }
    for dtype in DType::PACKED.into_iter().chain([DType::Half]) {
        all.push(shapes::packed(dtype, [2, if dtype.block().is_some() { 512 } else { 67 }, 3])?);
    }
    Ok(all)
}

#[test]
fn numpy_through_the_worker_protocol() -> Tested {
    let numpy = spec("numpy", &[python(), &script("baselines/peers/numpy_engine.py")]);
    agree_in_worker(&numpy, &in_every_format()?)
}

#[test]
#[ignore = "needs PyTorch"]
fn torch_through_the_worker_protocol() -> Tested {
    let command = [&peer_python(), "-B", &script("baselines/peers/torch_engine.py"), "cpu"];
    let programs = in_every_format()?;
    agree_in_worker(&spec("torch-cpu", &command), &programs)
}

/// The default schedule is eager. On a CPU, `mx.compile` runs a C++ compiler for each fused kernel.
#[test]
#[ignore = "needs MLX"]
fn mlx_through_the_worker_protocol() -> Tested {
    let engine = script("baselines/peers/mlx_engine.py");
    let command = [&peer_python(), "-B", &engine, "--host-memory=pageable"];
    let mut all = in_every_format()?;
    all.retain(|program| program.precision() != Precision::F64);
    agree_in_worker(&spec("mlx", &command[..3]), &all)?;
    let mut compiled = Schedule::default();
    compiled.settings.insert("compile".to_owned(), 1);
    agree_in_worker_under(&spec("mlx", &command), &programs(12)?, &compiled)
}

#[test]
#[ignore = "needs MLX"]
fn mlx_makes_the_fused_calls_that_an_expert_would() -> Tested {
    let gpt = [("width", 16), ("layers", 2), ("batch", 3), ("context", 16), ("vocab", 27)];
    let cases = [
        (workload("world-model", &[("batch", 5)])?.0, "addmm 2"),
        (workload("gpt", &gpt)?.0, "addmm 4, causal attention 2, rms_norm 5"),
        (shapes::attention([2, 3, 5, 8, 19, 16])?, "addmm 1, layer_norm 1, softmax 1"),
        (shapes::packed(DType::Int4, [2, 67, 3])?, "quantized_matmul 1"),
    ];
    cases.iter().try_for_each(|(program, calls)| assert_calls("mlx_calls.py", program, calls))
}

fn assert_calls(counter: &str, program: &Program, calls: &str) -> Tested {
    let mut command = Command::new(peer_python());
    command.env("PYTHONPATH", repository().join("baselines/peers"));
    command.args(["-B", &script(&format!("harness/cli/tests/support/{counter}"))]);
    let output = command.arg(serde_json::to_string(program)?).output()?;
    let printed = [output.stdout, output.stderr].concat();
    assert_says(&String::from_utf8(printed)?, &format!("[{calls}]"));
    Ok(())
}

/// A pattern that stopped matching would leave every answer right, and the peer slow.
#[test]
#[ignore = "needs PyTorch"]
fn torch_makes_the_fused_calls_that_an_expert_would() -> Tested {
    let gpt = [("width", 16), ("layers", 2), ("batch", 3), ("context", 16), ("vocab", 27)];
    let cases = [
        (workload("world-model", &[("batch", 5)])?, "addmm 2, relu_ 1, sigmoid 1"),
        (workload("denoiser", &[("batch", 5)])?, "add 20, addmm 20, relu_ 10, sigmoid 10"),
        (
            workload("retrieval", &[("docs", 99), ("batch", 5), ("dim", 8), ("top-k", 3)])?,
            "matmul 1, topk 1",
        ),
        (
            workload("gpt", &gpt)?,
            "add 1, addmm 4, clamp 3, index_select 1, matmul 5, rms_norm 5, scaled_dot_product_attention 2",
        ),
        (
            workload("train-step", &[&gpt[..], &[("layers", 1)]].concat())?,
            "_softmax_backward_data 1, add 15, addcmul 10, addmm 2, amax 1, cat 1, clamp 3, clone 2, \
             div 12, eq 2, exp 2, index_add_ 1, index_select 1, lerp 16, log 1, matmul 19, mul 24, \
             ne 1, rms_norm 3, softmax 1, sqrt 11, sub 4, sum 10, threshold_backward 1, where 1",
        ),
    ];
    cases
        .iter()
        .try_for_each(|((program, _), calls)| assert_calls("torch_calls.py", program, calls))?;
    assert_calls("torch_calls.py", &shapes::convolutions([2, 7, 8, 8])?, "clamp 2, conv2d 3, mul 2")
}
