//! Bad usage: one message with the cause and the fix, exit code 2, and earlier results untouched.

use crate::sandbox::Sandbox;
use crate::support::Tested;

#[test]
fn bad_usage_is_named_and_damages_nothing() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.bench("world-model --batch 1 --rounds 1 --engines blas")?.exits(0);
    let before = (sandbox.records(), std::fs::read(&sandbox.records()[0])?);
    std::fs::write(sandbox.path().join("file"), "")?;
    let cases: &[(&str, &[&str])] = &[
        ("wrold-model", &["no workload \"wrold-model\"", "did you mean `world-model`?"]),
        ("check World", &["did you mean `world-model`?"]),
        ("devcies", &["did you mean `devices`?"]),
        ("zzz", &["no workload \"zzz\". `bench list`"]),
        ("world-model --batch 0", &["--batch 0: sizes start at 1"]),
        ("world-model --batch -4", &["sizes start at 1"]),
        ("world-model --batch 8..1", &["write 1..8"]),
        ("world-model --batch 1..1e12", &["1e12 is above the largest size, 4,294,967,295"]),
        ("world-model --batch 1,024", &["a comma separates sizes"]),
        ("world-model --batch 1.5", &["not a whole number"]),
        ("world-model --batch 1..", &["not a whole number"]),
        (
            "world-model --batch 4e9",
            &["no size can be measured", "of host memory", "a smaller size"],
        ),
        (
            "world-model --device opencl:99",
            &["opencl:99: there is only opencl:0", "`bench devices`"],
        ),
        ("world-model --device cuda", &["use auto, gpu, none, or opencl:N"]),
        ("world-model --device none --engines opencl", &["leave out --device none"]),
        ("world-model --engines blass", &["did you mean `blas`?"]),
        ("world-model --engine-command blas=true", &["the name blas is taken"]),
        ("world-model --rounds 0", &["--rounds"]),
        ("world-model --budget nan", &["give a number of seconds"]),
        ("world-model --batch 8192 --budget 0.001", &["no size can be measured", "raise --budget"]),
        ("world-model --precision f8", &["use f64, f32 or f16"]),
        ("cnn --weights-format int4", &["--weights-format is no flag of cnn"]),
        ("decode --weights-format int3", &["use f32, f16, int8, int4 or ternary"]),
        ("decode --weights-format f32 --precision f16", &["needs --precision f32"]),
        ("decode --batch 4", &["--batch is no flag of decode"]),
        ("decode --width 1e6", &["no size can be measured", "a smaller size"]),
        ("memory --table 4e9", &["no size can be measured", "a smaller size"]),
        ("train-step --width 65536", &["no size can be measured", "a smaller size"]),
        ("train-step --width 16 --stream", &["cannot stream"]),
        ("matmul --inputs file", &["matmul has no --batch"]),
        ("world-model --dir file/below", &["cannot write records in file/below", "another --dir"]),
        ("explain world-model --batch 1..4", &["this verb takes one size"]),
        ("eval world-model --batch 4e9", &["of host memory"]),
        ("eval world-model --output nowhere/y.npy", &["nowhere/y.npy: cannot write it"]),
        ("show file", &["file: it is empty"]),
    ];
    for (arguments, expected) in cases {
        sandbox.bench(arguments)?.refuses(expected);
    }
    assert_eq!((sandbox.records(), std::fs::read(&sandbox.records()[0])?), before);
    Ok(())
}
