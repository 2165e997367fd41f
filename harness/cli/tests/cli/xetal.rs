//! A user's own X_eTaL files. The language itself is tested where it is read.

use std::time::Duration;

use overtake_array::{Array, DType, Point, Schedule};
use overtake_measure::SharedArrays;
use overtake_source::xetal::{Function, Options};

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, script, spec};

const LAYER: &str = r#""gp:" u_se< "Gpu"
"ac:" u_se< "Accel"
u:l_ayer := "float float" gp:a_ccel< "{ x wb -> ac:r_elu x ac:d_ense wb }"
u:c_lass := { x wb ->
  scores := ac:s_oftmax x u:l_ayer wb
  ac:a_rgmax scores
}
"#;

/// Defines `xta(path, array)`, and saves rows and weights in both formats.
const ARRAYS: &str = "
def xta(path, a):
    kind = {'float32': 1, 'float64': 2, 'int64': 3}[a.dtype.name]
    open(path, 'wb').write(b'XTLARR01' + bytes([kind, a.ndim]) + bytes(6) + np.array(a.shape, '<u8').tobytes() + a.tobytes())
random = np.random.default_rng(1)
x, wb = random.integers(-3, 4, (40, 6)), random.normal(size=(7, 5))
np.save('wb.npy', wb); xta('wb.xta', wb); np.save('x.npy', x.astype('f4')); xta('x32.xta', x.astype('f4')); xta('x64.xta', x)
";

fn layer() -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    sandbox.write("layer.xtl", LAYER)?;
    sandbox.numpy(ARRAYS)?;
    Ok(sandbox)
}

#[test]
fn every_engine_prints_a_script_s_results() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("lib/Twice.xtl", "l:t_wice := { _r + _r }")?;
    sandbox.write(
        "demo.xtl",
        "\"t:\" u_se< \"Twice\"\nm := 2 2 r_eshape s_ort 40 3 2 1\nm '+ '* i_nner m\n\
         t:t_wice 4503599627370497 1\n'+ r_/_2 m / 8\nw_here 0 1",
    )?;
    for engine in ["evaluator", "blas", "opencl"] {
        let mut command = sandbox.command(BENCH, &format!("eval demo.xtl --engine {engine}"));
        let ran = Ran::of(command.env("XETAL_PATH", "nowhere:lib"))?.exits(0);
        assert_eq!(ran.stdout, "  7   82\n123 1606\n9007199254740994 2\n0.375 5.375\n2\n");
        assert_says(&ran.stderr, "line 6: computed on the host");
    }
    sandbox.write("near.xtl", "1 2 + 3\n16777217.0 16777218.0 - 16777216.0")?;
    let narrow = sandbox.bench("eval near.xtl --engine blas")?.exits(0);
    assert_says(&narrow.stderr, "line 2: rounding makes this differ from X_eTaL's result");
    let wide = sandbox.bench("eval near.xtl --engine blas --precision f64")?.exits(0);
    assert_eq!((&wide.stdout[..], &wide.stderr[..]), ("4 5\n1.0 2.0\n", ""));
    sandbox.write("lost.xtl", "(1e9 + 0.5 0.25) - 1e9")?;
    sandbox.write("timed.xtl", "\"ck:\" u_se< \"Clock\"\n'r_ange ck:t_ime 100000")?;
    let timed = sandbox.bench("eval timed.xtl --engine blas")?.exits(0);
    assert!(!timed.stderr.contains("rounding"), "{}", timed.stderr);
    let lost = sandbox.bench("eval lost.xtl --engine blas")?.exits(2);
    assert_says(&lost.stderr, "cannot be checked in f32: line1[0] is 0e0, and should be 5e-1");
    assert_says(&lost.stderr, "--precision f64");
    Ok(())
}

#[test]
fn the_example_is_the_built_in_world_model() -> Tested {
    let sandbox = Sandbox::new()?;
    let example = script("workloads/examples/world-model.xtl");
    for engine in ["evaluator", "blas", "opencl"] {
        assert_eq!(
            sandbox.bench(&format!("eval '{example}' --engine {engine}"))?.exits(0).stdout,
            "1897\n"
        );
    }
    let from_source = format!("'{example}' --function u:p_redict --input frames=f32[batch,432]");
    for batch in [1, 1936, 8192] {
        let counts = |workload: &str| -> Tested<Vec<String>> {
            let text = sandbox
                .bench(&format!("explain {workload} --batch {batch} --device none"))?
                .exits(0)
                .stdout;
            let totals = text.lines().skip_while(|line| !line.starts_with("Launches"));
            let kernels =
                text.lines().filter(|line| line.contains("moving") || line.contains("opencl:"));
            Ok(kernels.chain(totals).map(str::to_owned).collect())
        };
        let built_in = counts("world-model")?;
        assert!(built_in.len() > 8);
        assert_eq!(counts(&from_source)?, built_in);
    }
    Ok(())
}

#[test]
fn numpy_agrees_and_xta_goes_wherever_npy_does() -> Tested {
    let sandbox = layer()?;
    let calls = [
        "--resident wb=wb.npy --inputs x.npy --output a.npy --engine opencl",
        "--resident wb=wb.xta --inputs x32.xta --output b.xta --engine blas",
        "--resident wb=wb.xta --inputs x64.xta --input x=f64[batch,6] --output c.npy",
        "--resident wb=wb.npy --inputs x.npy --function c_lass --output d.xta --engine opencl",
    ];
    for call in calls {
        sandbox.bench(&format!("eval layer.xtl {call}"))?.exits(0);
    }
    sandbox.numpy(&format!(
        "{ARRAYS}
y = np.maximum(x @ wb[:-1] + wb[-1], 0)
assert np.abs(np.load('a.npy') - y).max() < 1e-5 and np.abs(np.load('c.npy') - y).max() < 1e-13
xta('expected.xta', y.argmax(1) + 1)
assert open('d.xta', 'rb').read() == open('expected.xta', 'rb').read()
assert np.abs(np.fromfile('b.xta', '<f4', offset=32) - y.ravel()).max() < 1e-5
raw = open('wb.xta', 'rb').read()
open('short.xta', 'wb').write(raw[:-1]); open('head.xta', 'wb').write(raw[:20])
open('new.xta', 'wb').write(b'XTLARR02' + raw[8:]); open('type.xta', 'wb').write(raw[:8] + b'\\x09' + raw[9:])
open('huge.xta', 'wb').write(raw[:16] + b'\\xff' * 16 + raw[32:])"
    ))?;
    let damaged = [
        ("short", "cut short"),
        ("head", "in its header"),
        ("new", "version 02"),
        ("type", "its type is 9"),
        ("huge", "cut short"),
    ];
    for (file, words) in damaged {
        sandbox
            .bench(&format!("eval layer.xtl --inputs x.npy --resident wb={file}.xta"))?
            .refuses(&[file, words]);
    }
    Ok(())
}

#[test]
fn a_function_is_measured_recorded_and_reported() -> Tested {
    let sandbox = layer()?;
    let file = sandbox.path().join("layer.xtl");
    let bound = format!("'{}' --input x=f32[batch,6] --resident wb=wb.npy", file.display());
    let rows =
        sandbox.bench(&format!("{bound} --batch 2,64 --budget 2 --format csv"))?.exits(0).rows()?;
    assert_eq!(rows.len(), 8);
    assert!(
        rows.iter()
            .all(|row| row["workload"] == "layer.xtl u:l_ayer" && !row["median_ns"].is_empty())
    );
    let record = std::fs::read_to_string(&sandbox.records()[0])?;
    assert!(!record.contains(&*sandbox.path().to_string_lossy()));
    sandbox.bench("report")?.exits(0);
    assert_says(
        &sandbox.read("reports/README.md")?.replace('\\', ""),
        "[layer.xtl u:l_ayer](workloads/layer-xtl-u-l-ayer.md)",
    );

    assert_says(
        &sandbox
            .bench(&format!("check {bound} --function u:c_lass --batch 3,257"))?
            .exits(0)
            .stdout,
        "opencl",
    );
    let explained = sandbox.bench(
        "explain layer.xtl --function c_lass --input x=f32[batch,6] --resident wb=f32[7,5]",
    )?;
    let stages: Vec<String> =
        explained.exits(0).stdout.split("\nstage ").map(str::to_owned).collect();
    let lines = |stage: &String| {
        let quotes = stage.lines().filter_map(|line| line.strip_prefix("  from layer.xtl:"));
        quotes.map(|quote| &quote[..1]).collect::<String>()
    };
    assert_eq!(stages[1..].iter().map(lines).collect::<Vec<_>>(), ["3", "35", "6", "6"]);
    assert_says(&stages[4], "from layer.xtl:6: ac:a_rgmax scores");
    Ok(())
}

#[test]
fn an_array_with_no_batch_is_never_said_to_have_one() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("f.xtl", "u:f_ := { x -> x * 2.0 }")?;
    let run = "f.xtl --input 'x=f32[298,4]' --engines blas,opencl --machine box --details";
    let mut texts = vec![sandbox.bench(run)?.exits(0).stdout];
    let device = crate::support::device()?.facts;
    let verdict = match device.kind {
        overtake_array::DeviceKind::Cpu => "opencl on this CPU is slower than blas".to_owned(),
        _ => format!("{} is slower than the CPU", device.name),
    };
    assert_says(&texts[0], &format!("Verdict: {verdict}."));
    sandbox.bench("report")?.exits(0);
    for page in ["cards/box.html", "workloads/f-xtl-u-f.html", "plots/box-overtake.svg"] {
        texts.push(sandbox.read(&format!("reports/{page}"))?);
    }
    assert!(
        texts.iter().all(|text| !text.contains("batch") && !text.contains("at 298")),
        "{texts:?}"
    );
    Ok(())
}

#[test]
fn bad_bindings_are_refused_before_anything_runs() -> Tested {
    let sandbox = layer()?;
    let cases: [(&str, &[&str]); 10] = [
        ("layer.xtl", &["layer.xtl:3:1: u:l_ayer:", "--input 'x=f32[batch,432]'", "are x, wb"]),
        ("layer.xtl --input x=f32[batch,6]", &["wb needs an --input, or --resident wb=FILE"]),
        (
            "layer.xtl --input x=f32[batch,9] --resident wb=wb.npy",
            &["layer.xtl:3:60:", "1 9", "6 5"],
        ),
        (
            "layer.xtl --input x=i64[batch,6] --resident wb=wb.npy",
            &["the left is Int", "the right is Float"],
        ),
        (
            "layer.xtl --input x=f32[2,6] --resident wb=wb.npy --batch 4",
            &["no --input has an axis named batch"],
        ),
        ("layer.xtl --input x=f32[6,batch] --resident wb=wb.npy --inputs x.npy", &["first axis"]),
        ("layer.xtl --function u:n_one", &["no function u:n_one; it has u:l_ayer, u:c_lass"]),
        ("eval missing.xtl", &["missing.xtl: cannot read it"]),
        ("world-model --input x=f32[batch,6]", &["for an .xtl file"]),
        ("layer.xtl --input x=f32[0,6]", &["an axis is `batch`, another name or a length"]),
    ];
    for (arguments, words) in cases {
        sandbox.bench(arguments)?.refuses(words);
    }
    assert!(sandbox.records().is_empty());
    Ok(())
}

#[test]
fn each_batch_gets_the_residents_that_were_computed_for_it() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("f.xtl", "u:f_ := { _r + (s_hape _r) r_eshape 1 2 * t_ally _r }")?;
    let options = Options { inputs: vec!["x=i64[batch,2]".parse()?], ..Options::default() };
    let function = Function::open(&sandbox.path().join("f.xtl"), &options)?;
    let mut shared =
        SharedArrays::new(&function, Duration::from_secs(60)).map_err(|refusal| refusal.0)?;
    let worker = spec("evaluator", &[BENCH, "worker", "evaluator"]);
    let mut worker = shared.spawn(&worker).map_err(|missing| missing.reason)?;
    for rows in [3, 5] {
        let point = Point::default().with(Point::BATCH, rows as u64);
        let zeros = Array::zeros(DType::Int, &[rows, 2]);
        let called = shared.call_once(&mut worker, &point, &Schedule::default(), &[zeros]);
        assert_eq!(
            called.map_err(|missing| missing.reason)?.0[0].ints()[..2],
            [rows as i64, 2 * rows as i64]
        );
    }
    Ok(())
}
