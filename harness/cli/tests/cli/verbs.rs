//! The verbs that describe or evaluate a workload.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

pub const SCORE: &str = "1,897 of 1,936 exact; 348 of 387 held out; 240 of 279";

#[test]
fn list_devices_eval_explain_and_kernel() -> Tested {
    let sandbox = Sandbox::new()?;
    let cases: &[(&str, &[&str])] = &[
        ("list", &["world-model: Predicts", "--batch 1..8192", "[--index FILE]"]),
        (
            "explain gpt --width 16 --layers 1 --device none",
            &[
                "4,192 numbers in 16.8 kB resident",
                "attention of 128 rows over 16 keys",
                "Launches: 1.",
            ],
        ),
        ("explain retrieval --device none", &["256 × 256 by 256 × 1,000,000, never stored"]),
        (
            "explain denoiser --batch 128 --stream --device none",
            &["Pipeline: 32 batches, dealt to 4 queues"],
        ),
        ("devices", &["opencl:0", "(chosen by --device auto)"]),
        ("eval world-model --engine opencl", &["next_frame: f32[1936, 144]", "row 1:", SCORE]),
        ("eval world-model --batch 3", &["next_frame: f32[3, 144]"]),
        (
            "explain world-model --batch 8192 --device none",
            &[
                "stage 1: t0 = max(frames · w1 + b1, 0)",
                "stage 2: next_frame = sigmoid(t0 · w2 + b2)",
                "Pipeline: 4 chunks of 2,048 rows, dealt to 4 queues",
                "upload 3.54 MB → 1 kernel → read back 1.18 MB",
                "Each group takes 16 rows",
                "Launches: 4. Operations: 607,387,648.",
                "14.2 MB up and 4.72 MB back",
                "Rows are independent",
            ],
        ),
    ];
    for (arguments, expected) in cases {
        let ran = sandbox.bench(arguments)?.exits(0);
        expected.iter().for_each(|words| assert_says(&ran.stdout, words));
        assert!(ran.stdout.lines().all(|line| line.chars().count() <= 100), "{}", ran.stdout);
    }
    for (arguments, kernels) in
        [("world-model --batch 64", 1), ("retrieval --dim 432 --docs 5000", 5)]
    {
        let source = sandbox.bench(&format!("kernel {arguments} --device none"))?.exits(0).stdout;
        assert_eq!(source.matches("__kernel").count(), kernels);
        assert_says(&source, "#define K 432");
    }
    Ok(())
}
