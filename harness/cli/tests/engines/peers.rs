//! The peers run any program. They share no code with the evaluator, so this also checks the
//! reference itself. Those that need PyTorch run under `make test-torch`.

use std::process::Command;

use overtake_array::{DType, Precision, Program};

use crate::agreement::programs;
use crate::support::{Tested, assert_says, python, repository, script, spec, torch_python};
use crate::trial::{agree_in_worker, workload};
use crate::{formats, shapes};

/// Random programs, and some of each other format.
fn in_every_format() -> Tested<Vec<Program>> {
    let mut all = [programs(300)?, formats::templates()?].concat();
    for precision in [Precision::F16, Precision::F64] {
        all.extend(formats::converted(
            &[programs(40)?, formats::templates()?].concat(),
            precision,
        )?);
    }
    for dtype in [DType::Half, DType::Int8, DType::Int4, DType::Ternary] {
        all.push(shapes::packed(dtype, [2, 67, 3])?);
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
    let command = [&torch_python(), "-B", &script("baselines/peers/torch_engine.py"), "cpu"];
    let programs = in_every_format()?;
    agree_in_worker(&spec("torch-cpu", &command), &programs)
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
            "_softmax_backward_data 1, add 14, addcmul 11, addmm 2, amax 1, cat 1, clamp 2, clone 1, \
             div 11, eq 2, exp 2, index_select 1, lerp 16, log 1, matmul 20, maximum 1, minimum 1, \
             mul 24, neg 2, rms_norm 3, softmax 1, sqrt 11, sub 2, sum 11, threshold_backward 1",
        ),
    ];
    for ((program, _), calls) in cases {
        let mut command = Command::new(torch_python());
        command.env("PYTHONPATH", repository().join("baselines/peers"));
        command.args(["-B", &script("harness/cli/tests/support/torch_calls.py")]);
        let output = command.arg(serde_json::to_string(&program)?).output()?;
        let printed = [output.stdout, output.stderr].concat();
        assert_says(&String::from_utf8(printed)?, &format!("[{calls}]"));
    }
    Ok(())
}
