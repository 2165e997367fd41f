//! ONNX models, through every verb that takes one. `support/onnx_models.py` makes them.

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, peer_python, script};

const ENGINES: [&str; 3] = ["evaluator", "blas", "opencl"];

fn python(sandbox: &Sandbox, script: &str) -> Tested {
    sandbox.numpy(&format!("from onnx_models import *\n{script}"))
}

fn made(script: &str) -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    python(&sandbox, script)?;
    Ok(sandbox)
}

/// Holds a model's answers to the rows of `kind` against those that came with them.
fn agrees(sandbox: &Sandbox, file: &str, kind: &str, engines: &[&str]) -> Tested {
    for engine in engines {
        let flags = format!("--engine {engine} --inputs {kind}-in.npz --output out.npz");
        sandbox.bench(&format!("eval {file}.onnx {flags}"))?.exits(0);
        python(sandbox, &format!("agree('{kind}')"))?;
    }
    Ok(())
}

#[test]
fn each_kind_of_model_gives_numpy_s_answer_on_every_engine() -> Tested {
    let sandbox = made("mlp(data='mlp.data'); cnn(); encoder()")?;
    for kind in ["mlp", "cnn", "encoder"] {
        agrees(&sandbox, kind, kind, &ENGINES)?;
    }
    sandbox.bench("check cnn.onnx --dim height=9 --dim width=12 --engines blas")?.exits(0);
    sandbox.bench("check mlp.onnx encoder.onnx --batch 3 --no-fuse")?.exits(0);
    Ok(())
}

#[test]
fn each_model_runs_in_its_own_precision_wherever_it_is_named() -> Tested {
    let sandbox =
        made("import os; os.mkdir('lists'); mlp('lists/halves', dtype='float16'); mlp()")?;
    let ran = sandbox.bench("check lists/halves.onnx mlp.onnx --engines blas --batch 3")?.exits(0);
    assert!(!ran.stderr.contains("and runs in"), "{}", ran.stderr);

    sandbox.write("lists/mine.txt", "halves.onnx --batch 2 --engines blas --rounds 1")?;
    sandbox.bench("suite lists/mine.txt --device none --minutes 600")?.exits(0);
    assert_eq!(sandbox.bench("export")?.exits(0).rows()?[0]["precision"], "f16");
    Ok(())
}

#[test]
fn a_dimension_is_swept_recorded_and_reported() -> Tested {
    let sandbox = made("encoder(); mlp('other/encoder')")?;
    let flags = "--engines blas,opencl --rounds 1 --format csv";
    let ran = sandbox.bench(&format!("encoder.onnx --dim tokens=3..=4 {flags}"))?.exits(0);
    let rows = ran.rows()?;
    let points: Vec<_> =
        rows.iter().map(|row| [&row["batch"], &row["params"], &row["status"]]).collect();
    assert_eq!(points.len(), 4, "{}", ran.stdout);
    assert_eq!(points[3], ["1", "tokens=4", "complete"]);
    // Another model in a file of the same name.
    sandbox.bench(&format!("other/encoder.onnx --batch 1,2 {flags}"))?.exits(0);
    sandbox.bench("report")?.exits(0);
    let report = sandbox.read("reports/workloads/encoder-onnx.md")?.replace('\\', "");
    for words in ["| tokens |", "ids i64 batch×tokens", "x batch×20, 744 weights"] {
        assert_says(&report, words);
    }
    Ok(())
}

#[test]
fn a_file_is_reported_alone_and_the_whole_report_stays() -> Tested {
    let sandbox = made("mlp('in/net')")?;
    sandbox.write("my.xtl", "u:d_ouble := { x -> x + x }")?;
    for workload in ["in/net.onnx", "my.xtl --input x=f32[batch,4]"] {
        sandbox.bench(&format!("{workload} --batch 1 --engines blas --rounds 1"))?.exits(0);
    }
    sandbox.write("README.md", "<!-- overtake:headline -->\n<!-- overtake:end -->\n")?;
    sandbox.bench("report")?.exits(0);
    let whole = || ["README.md", "reports/index.html"].map(|page| sandbox.read(page).ok());
    let before = whole();
    for (file, folder, chosen, other) in [
        ("in/net.onnx", "net-onnx", "net.onnx", "my.xtl"),
        ("./my.xtl", "my-xtl", "my.xtl u:d_ouble", "net.onnx"),
    ] {
        let page = format!("reports/workloads/{folder}/index.html");
        assert_says(&sandbox.bench(&format!("report {file}"))?.exits(0).stdout, &page);
        let exported = sandbox.bench(&format!("export --workload {file}"))?.exits(0).stdout;
        for text in [sandbox.read(&page)?, exported] {
            assert!(text.contains(chosen) && !text.contains(other), "{text}");
        }
    }
    assert_eq!(whole(), before);
    sandbox.bench("report")?.exits(0);
    assert_says(&sandbox.read("reports/workloads/net-onnx/index.html")?, "net.onnx");
    sandbox.bench("report new.onnx")?.refuses(&["new.onnx has not been measured", "net.onnx"]);
    Ok(())
}

#[test]
fn a_stage_names_its_nodes_and_rows_stay_independent() -> Tested {
    let sandbox = made("mlp(); cnn(); encoder()")?;
    for (kind, words) in
        [("mlp", "from Gemm /first from Relu"), ("cnn", "from Conv"), ("encoder", "attention of")]
    {
        let ran = sandbox.bench(&format!("explain {kind}.onnx --batch 8 --device none"))?.exits(0);
        assert_says(&ran.stdout, words);
        assert_says(&ran.stdout, "Rows are independent");
    }
    Ok(())
}

#[test]
fn every_verb_takes_a_model_in_its_own_precision() -> Tested {
    let sandbox = made("mlp(dtype='float64')")?;
    let quick = ["--rounds 1 --engines blas", "check --engines blas", "tune --budget 0.1"];
    let regress = format!("regress {BENCH} --engines blas --threshold 90");
    for verb in quick.into_iter().chain(["eval", "explain", "kernel", &regress]) {
        let ran = sandbox.bench(&format!("{verb} mlp.onnx --batch 2"))?;
        let needs_device = ["tune", "explain", "kernel"].iter().any(|name| verb.starts_with(name));
        if needs_device && !crate::support::device()?.facts.f64 {
            ran.refuses(&["has no f64"]);
            continue;
        }
        let ran = ran.exits(0);
        assert!(!ran.stderr.contains("runs in"), "{verb}: {}", ran.stderr);
    }
    let ran = sandbox.bench("eval mlp.onnx --precision f32")?.exits(0);
    assert_says(&ran.stderr, "mlp.onnx is in f64, and runs in f32");
    assert_says(&ran.stdout, "shares: f32[1, 10]");
    Ok(())
}

#[test]
fn a_fixed_batch_is_said_and_kept() -> Tested {
    let sandbox = made("mlp(batch=5); mlp('long', rows=500)")?;
    let flags = "--batch 1..256 --engines blas --rounds 1 --format csv --inputs long-in.npz";
    let ran = sandbox.bench(&format!("mlp.onnx {flags}"))?.exits(0);
    assert_says(&ran.stderr, "mlp.onnx has a fixed batch of 5, and runs at that size");
    let rows = ran.rows()?;
    assert_eq!(rows.iter().map(|row| &row["batch"]).collect::<Vec<_>>(), ["5"]);
    agrees(&sandbox, "mlp", "mlp", &["blas"])?;
    sandbox
        .bench("eval mlp.onnx --inputs long-in.npz")?
        .refuses(&["500 rows, and mlp.onnx takes 5"]);
    Ok(())
}

#[test]
fn generated_ids_fill_their_table_and_stay_within_it() -> Tested {
    let sandbox = made(
        "m = Model()\n\
         ids = m.input('ids', 'int32', ['N', 40])\n\
         rows = m('Gather', normal(12, 2), m('Add', ids, np.int32(2)))\n\
         padded = m.input('key_padding_mask', 'bool', ['N', 40])\n\
         m.save('m.onnx', rows=rows, seen=ids, padded=padded, kept=m.input('mask', 'float32', ['N', 40]))",
    )?;
    sandbox.bench("eval m.onnx --batch 50 --output out.npz")?.exits(0);
    let expected = "[set(out[name].flat) for name in ('seen', 'kept', 'padded')] \
        == [set(range(10)), {1}, {0}]";
    python(&sandbox, &format!("out = np.load('out.npz')\nassert {expected}"))
}

#[test]
fn a_file_s_ids_are_checked_and_a_constant_mask_leaves_them_fresh() -> Tested {
    let sandbox = made(
        "encoder(rows=200)\n\
         ids = np.load('encoder-in.npz')['ids']\n\
         np.savez('fresh.npz', ids=ids, attention_mask=np.ones_like(ids))\n\
         np.savez('stale.npz', ids=0 * ids, attention_mask=np.ones_like(ids))\n\
         np.savez('alone.npz', ids=ids)\n\
         ids[77, 2] = VOCABULARY\n\
         np.savez('stray.npz', ids=ids, attention_mask=np.ones_like(ids))",
    )?;
    let run = |file: &str| {
        sandbox
            .bench(&format!("encoder.onnx --batch 2 --engines blas --rounds 1 --inputs {file}.npz"))
    };
    assert_says(&run("fresh")?.exits(0).stdout, "with tokens 7");
    assert_says(&run("stale")?.exits(2).stderr, "only 1 of its 200 rows differ");
    run("stray")?.refuses(&["Gather /embed: ids is 50 in row 77, and its table has 50 rows"]);
    assert_says(&run("alone")?.exits(0).stderr, "attention_mask");
    Ok(())
}

#[test]
fn an_input_without_rows_goes_whole_to_every_call() -> Tested {
    let sandbox = made(
        "m = Model()\n\
         m.save('m.onnx', y=m('Mul', m.input('x', 'float32', ['N', 3]), m.input('gain', 'float32', [3])))\n\
         x, gain = normal(90, 3), normal(3)\n\
         np.savez('m-in.npz', x=x, gain=gain); np.savez('m-out.npz', y=x * gain)\n\
         np.savez('short.npz', x=x, gain=gain[:2])",
    )?;
    agrees(&sandbox, "m", "m", &["blas"])?;
    sandbox.bench("m.onnx --batch 2 --engines blas --rounds 1 --inputs m-in.npz")?.exits(0);
    sandbox.bench("eval m.onnx --inputs short.npz")?.refuses(&["[2], and gain needs [3]"]);
    Ok(())
}

#[test]
fn inputs_outputs_and_weights_keep_the_file_s_types() -> Tested {
    let sandbox = made("mixed(); quantised()")?;
    for kind in ["mixed", "quantised"] {
        agrees(&sandbox, kind, kind, &ENGINES)?;
    }
    let ran = sandbox.bench("eval mixed.onnx")?.exits(0);
    assert_says(&ran.stderr, "is in f16 and f32, and each part runs in its own");
    assert_says(&ran.stdout, "is_positive: bool[1, 4]");
    let explained = |file: &str| sandbox.bench(&format!("explain {file}.onnx --batch 10"));
    assert_says(&explained("mixed")?.exits(0).stdout, "320 B up and 200 B back");
    assert_says(&explained("quantised")?.exits(0).stdout, "64.0 kB");
    sandbox.bench("check mixed.onnx quantised.onnx --batch 3 --engines blas,opencl")?.exits(0);
    Ok(())
}

#[test]
fn a_quantised_model_is_checked_from_the_engine_s_own_codes() -> Tested {
    let run = "requantised.onnx --batch 2 --engines blas,opencl --rounds 1 --details";
    assert_says(&made("requantised()")?.bench(run)?.exits(0).stdout, "step by step");
    Ok(())
}

#[test]
fn a_cache_is_resident_and_its_depth_is_swept_from_zero() -> Tested {
    let sandbox = made("cached()")?;
    agrees(&sandbox, "cached", "cached", &ENGINES)?;
    let deep =
        sandbox.bench("explain cached.onnx --batch 1 --dim past_sequence_length=9")?.exits(0);
    // The token, and a mask of ten.
    assert_says(&deep.stdout, "72 B up and 32 B back");
    let sweep = "cached.onnx --dim past_sequence_length=0..2 --engines blas,opencl --rounds 1";
    let rows = sandbox.bench(&format!("{sweep} --format csv"))?.exits(0).rows()?;
    assert!(rows.len() == 6 && rows.iter().all(|row| row["status"] == "complete"), "{rows:?}");
    assert_says(&rows[0]["params"], "past_sequence_length=0");
    sandbox.bench("report")?.exits(0);
    assert_says(&sandbox.read("reports/workloads/cached-onnx.md")?, "| 0 |");
    Ok(())
}

#[test]
fn the_batch_may_be_any_axis() -> Tested {
    let sandbox = made("steps_first()")?;
    agrees(&sandbox, "steps", "steps", &["blas"])?;
    let ran =
        sandbox.bench("steps.onnx --batch 2 --engines blas --rounds 1 --inputs steps-in.npz")?;
    assert_says(&ran.exits(0).stdout, "with steps 6");
    Ok(())
}

#[test]
fn sizes_are_held_to_what_the_model_declares_and_allows() -> Tested {
    let sandbox = made(
        "m = Model()\n\
         flat = m('Reshape', m.input('x', 'float32', ['N', 8]), [1, -1])\n\
         m.save('baked.onnx', shape=['N', 8], y=m('Relu', flat))\n\
         m = Model()\n\
         speech = m.input('x', 'float32', ['N', 1, 'samples'])\n\
         m.save('speech.onnx', y=m('Conv', speech, normal(2, 1, 400), strides=[320]))",
    )?;
    sandbox.bench("baked.onnx --batch 1,4")?.refuses(&["[1, 32], and the model declares [4, 8]"]);
    assert_says(&sandbox.bench("eval speech.onnx")?.exits(0).stderr, "samples=16000");
    Ok(())
}

#[test]
fn a_profile_gives_each_stage_a_time_and_its_nodes() -> Tested {
    let ran = made("mlp()")?.bench("explain mlp.onnx --batch 8 --profile")?.exits(0);
    for engine in ["opencl", "blas"] {
        let (_, table) = ran.stdout.split_once(&format!("The stages of {engine}")).ok_or(engine)?;
        let lines = table.lines().skip(1).take_while(|line| !line.starts_with("The stages"));
        let words = lines.flat_map(str::split_whitespace);
        let shares = words.filter_map(|word| word.strip_suffix('%')?.parse::<f64>().ok());
        assert!((shares.sum::<f64>() - 100.0).abs() < 1.0, "{table}");
        assert_says(table, "from Gemm /first");
    }
    Ok(())
}

#[test]
fn a_hugging_face_folder_gets_the_command_that_exports_it() -> Tested {
    let sandbox = made("mlp('done/model')")?;
    sandbox.write("it's/config.json", r#"{"architectures": ["LlamaForCausalLM"]}"#)?;
    sandbox.write("done/config.json", "{}")?;
    let command = r#"optimum-cli export onnx --model "it's" --task text-generation-with-past"#;
    sandbox.bench("\"it's\"")?.refuses(&[command]);
    sandbox.bench("done")?.refuses(&["name its ONNX file, done/model.onnx"]);
    Ok(())
}

#[test]
fn every_unsupported_operator_is_listed_at_once() -> Tested {
    let sandbox = made(
        "m = Model()\n\
         x = m('Det', m('Det', m.input('x', 'float32', ['N', 3]), name='/a'), name='/b')\n\
         x = m('Relu', m('Rfft', x, domain='com.microsoft', name='/c'), name='/d', leak=1)\n\
         m.save('m.onnx', y=x)",
    )?;
    let cause = "these operators are not supported: Det, Relu with leak, com.microsoft.Rfft";
    let ran = sandbox.bench("m.onnx")?;
    assert!(ran.stderr.lines().next().is_some_and(|line| line.ends_with(cause)), "{}", ran.stderr);
    ran.refuses(&[cause, "Det (/a, /b)", "com.microsoft.Rfft (/c)"]);
    assert!(sandbox.records().is_empty());
    Ok(())
}

#[test]
fn a_damaged_or_oversized_model_is_refused() -> Tested {
    let sandbox = made(
        "import os\n\
         from pathlib import Path\n\
         mlp(); Path('cut.onnx').write_bytes(Path('mlp.onnx').read_bytes()[:900])\n\
         pointer = 'version https://git-lfs.github.com/spec/v1\\noid sha256:0\\nsize 9\\n'\n\
         Path('pointer.onnx').write_text(pointer); Path('empty.onnx').touch()\n\
         for name in ['missing', 'short', 'lfs', 'link']: mlp(f'm/{name}', data=name)\n\
         os.remove('m/missing'); os.truncate('m/short', 99); Path('m/lfs').write_text(pointer)\n\
         os.rename('m/link', 'far'); os.symlink('../far', 'm/link')\n\
         mlp('m/up', data='../up'); mlp('m/root', data=os.path.abspath('m/root'))\n\
         Path('huge.onnx').touch(); os.truncate('huge.onnx', 2**31 + 1)\n\
         def chain(name, opset, count, *node):\n\
         \x20   m = Model(opset); x = m.input('x', 'float32', ['N', 1])\n\
         \x20   for _ in range(count): x = m(node[0], x, *node[1:])\n\
         \x20   m.save(f'{name}.onnx', y=x)\n\
         chain('old', 6, 1, 'Relu'); chain('deep', 17, 20_001, 'Tanh')\n\
         chain('wide', 17, 1, 'Expand', [2**30, 2**30])",
    )?;
    let leaves = "leaves the model's folder";
    for (name, words) in [
        ("cut", "truncated"),
        ("pointer", "Git LFS pointer"),
        ("empty", "it is empty"),
        ("absent", "cannot read it"),
        ("m/missing", "\"missing\", is missing"),
        ("m/short", "is truncated: it has 99 bytes"),
        ("m/lfs", "Git LFS pointer"),
        ("m/link", leaves),
        ("m/up", leaves),
        ("m/root", leaves),
        ("huge", "the limit is 2 GiB"),
        ("old", "opset 6"),
        ("deep", "more than the limit of 20,000"),
        ("wide", "2^48 items"),
    ] {
        sandbox.bench(&format!("{name}.onnx"))?.refuses(&[&format!("{name}.onnx: "), words]);
    }
    Ok(())
}

#[test]
fn a_flag_that_does_not_suit_is_refused() -> Tested {
    let sandbox = made("encoder()")?;
    for (arguments, words) in [
        ("encoder.onnx --dim token=4", "its symbolic dimensions are tokens"),
        ("encoder.onnx --dim batch_size=4", "give it with --batch"),
        ("encoder.onnx --dim tokens=0", "--dim tokens=0: sizes start at 1"),
        ("encoder.onnx --dim tokens=4 --dim tokens=5", "--dim tokens is given twice"),
        ("encoder.onnx --dim tokens=129", "the index 128 is outside an axis of 128"),
        ("encoder.onnx --dim 4", "there are --batch, --dim tokens=SIZES"),
        ("eval encoder.onnx --dim tokens=4,5", "--dim tokens=4,5: this verb takes one size"),
        ("world-model --dim batch=4", "--dim batch=SIZES is no flag of world-model"),
        ("world-model --engines onnxruntime", "runs .onnx files only"),
        ("check --engines onnxruntime", "runs .onnx files only"),
    ] {
        sandbox.bench(arguments)?.refuses(&[words]);
    }
    Ok(())
}

fn run_script(sandbox: &Sandbox, name: &str, arguments: &[&str]) -> Tested {
    let mut command = sandbox.command(&peer_python(), "-B");
    command.arg(script(&format!("harness/cli/tests/support/{name}.py"))).args(arguments);
    Ran::of(&mut command)?.exits(0);
    Ok(())
}

#[test]
#[ignore = "needs PyTorch and ONNX Runtime"]
fn what_torch_exports_agrees_with_it_and_with_onnx_runtime() -> Tested {
    let sandbox = Sandbox::new()?;
    run_script(&sandbox, "onnx_exports", &[])?;
    for kind in ["mlp", "cnn", "encoder"] {
        agrees(&sandbox, &format!("{kind}-11"), kind, &["blas"])?;
        agrees(&sandbox, &format!("{kind}-17"), kind, &["blas"])?;
        agrees(&sandbox, &format!("{kind}-new"), kind, &[&ENGINES[..], &["onnxruntime"]].concat())?;
    }
    let ran = sandbox.bench("encoder-new.onnx --batch 2 --rounds 1 --engines blas,onnxruntime")?;
    assert_says(&ran.exits(0).stdout, "batch onnxruntime blas is");
    Ok(())
}

#[test]
#[ignore = "needs ONNX Runtime, which `make test-torch` installs"]
fn random_graphs_agree_with_onnx_runtime_beside_torch() -> Tested {
    run_script(&Sandbox::new()?, "onnx_random", &[BENCH, "0", "60", "evaluator", "blas"])?;
    run_script(&Sandbox::new()?, "onnx_random", &[BENCH, "60", "4", "opencl"])
}
