//! `--precision`, `--weights-format` and `--no-fuse`.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

#[test]
fn explain_counts_a_chain_both_ways() -> Tested {
    let sandbox = Sandbox::new()?;
    for (flag, stage) in
        [("", "stage 1: result = select("), ("--no-fuse", "stage 3: result = select(")]
    {
        let ran = sandbox
            .bench(&format!("explain chain --batch 1e6 --precision f64 --device none {flag}"))?;
        let text = ran.exits(0).stdout;
        assert_says(&text, "fused 1 4,000,000 16.0 MB --no-fuse 3 4,000,000 48.0 MB");
        assert_says(&text, stage);
    }
    Ok(())
}

#[test]
fn a_run_without_fusion_measures_both_ways() -> Tested {
    let sandbox = Sandbox::new()?;
    let table = sandbox
        .bench("chain --batch 1031 --no-fuse --rounds 1 --engines blas,opencl")?
        .exits(0)
        .stdout;
    assert_says(&table, "batch blas call opencl call its kernels unfused ratio 1,031");
    let rows = sandbox.bench("export")?.exits(0).rows()?;
    let cells = rows
        .iter()
        .map(|row| [&row["params"], &row["engine"], &row["status"]].map(String::clone).join(" "));
    assert_eq!(
        Vec::from_iter(cells),
        [
            " blas complete",
            " opencl complete",
            "unfused=1 blas complete",
            "unfused=1 opencl complete"
        ]
    );
    Ok(())
}

#[test]
fn tables_name_each_sides_formats_and_error() -> Tested {
    let sandbox = Sandbox::new()?;
    let run = "decode --width 40 --weights-format int4 --precision f16 --rounds 1 --details";
    let table = sandbox.bench(run)?.exits(0).stdout;
    sandbox.bench("report")?.exits(0);
    let rows = sandbox.bench("export")?.exits(0).rows()?;
    let page = sandbox.read("reports/workloads/decode.md")?;
    let formats = [
        "f64",
        "f16 widened for arithmetic with int4 widened for arithmetic",
        "f16 computed in f32 with int4 unpacked as it is read",
        "f16 summed in f32 with int4 unpacked as it is read",
    ];
    assert!(rows.iter().map(|row| &row["number_format"]).eq(formats));
    for row in &rows[1..] {
        let error: f64 = row["worst_error"].parse()?;
        assert!((1e-5..4e-3).contains(&error) && row["precision"] == "f16", "{row:?}");
        for text in [&table, &page] {
            assert_says(
                text,
                &format!("{} in {}, {error:.1e}", row["engine"], row["number_format"]),
            );
        }
    }
    // Two matrices of 6,400 half bytes, and halves for 200 scales, 160 inner numbers and two tokens.
    assert_eq!(rows[3]["device_bytes"], "7280");
    Ok(())
}

#[test]
fn arrays_keep_the_precision() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.numpy("np.save('x', [1 + 2.0**-40, -1, 0.25]); np.save('large', [1.0, 7e4]); np.save('twice', [4e4])")?;
    for precision in ["f16", "f64"] {
        let eval = format!("eval chain --engine blas --inputs x.npy --precision {precision}");
        sandbox.bench(&format!("{eval} --output {precision}.npy"))?.exits(0);
    }
    sandbox.numpy(
        "assert np.load('f64.npy').tolist() == [2.5 + 2.0**-39, 0, 1]\n\
         assert np.load('f16.npy').tolist() == [2.5, 0, 1] and np.load('f16.npy').dtype == 'f2'",
    )?;
    let eval =
        |file| sandbox.bench(&format!("eval chain --engine blas --precision f16 --inputs {file}"));
    eval("large.npy")?.refuses(&["row 1, element 0 is 7e4, which does not fit f16"]);
    eval("twice.npy")?.refuses(&["a number that f16 cannot hold"]);
    Ok(())
}

#[test]
fn a_card_without_f64_is_refused_by_name() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write(
        "machines/old.toml",
        "format = 'overtake-machine'\nversion = 1\n[facts]\nf64 = false\n",
    )?;
    for verb in ["", "check", "explain"] {
        let ran = sandbox
            .bench(&format!("{verb} sum --precision f64 --machine old --device opencl:0"))?;
        ran.refuses(&[&format!(
            "--precision f64: {} has no f64",
            crate::support::device()?.facts.name
        )]);
    }
    assert!(sandbox.records().is_empty());
    Ok(())
}

#[test]
fn an_engine_is_never_given_a_format_that_it_does_not_declare() -> Tested {
    let fake = format!(
        "{} {}",
        crate::support::python(),
        crate::support::script("harness/cli/tests/support/fake_engine.py")
    );
    let run = format!(
        "sum --batch 9 --precision f16 --rounds 1 --engines blas,old --engine-command 'old={fake}'"
    );
    assert_says(
        &Sandbox::new()?.bench(&run)?.exits(0).stdout,
        "Skipped: old at batch 9: the engine has no f16.",
    );
    Ok(())
}

#[test]
fn check_tries_every_format_of_weights() -> Tested {
    let text = Sandbox::new()?.bench("check decode --engines blas")?.exits(0).stdout;
    for format in ["f32", "f16", "int8", "int4", "ternary"] {
        assert_says(&text, &format!("decode {format} blas"));
    }
    Ok(())
}
