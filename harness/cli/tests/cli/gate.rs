//! `bench regress` on binaries with scripted clocks, and the scripts that CI runs around it.

use std::os::unix::fs::PermissionsExt;

use crate::forged::{run, text};
use overtake_measure::analysis::Summary;
use overtake_measure::record::Record;

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, python, script};

const GATE: &str =
    "regress old world-model --batch 2,64 --new new --engines blas --pairs 12 --seed 1";

/// Two stand-ins for `bench`, whose every worker is the fake engine with these options.
fn binaries(old: &str, new: &str) -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    let fake = script("harness/cli/tests/support/fake_engine.py");
    let command = shlex::try_join([python(), &fake])?;
    for (name, options) in [("old", old), ("new", new)] {
        let version = format!("[ \"$1\" = worker ] || exec echo 'bench 0.1.0 ({name}0123)'");
        let worker =
            format!("exec {command} name={name} journal=journal fixed=5000000 lasts=1 {options}");
        sandbox.write(name, format!("#!/bin/sh\n{version}\n{worker}\n"))?;
        std::fs::set_permissions(sandbox.path().join(name), PermissionsExt::from_mode(0o755))?;
    }
    Ok(sandbox)
}

#[test]
fn only_a_suspect_is_measured_again_and_its_records_give_the_same_answer() -> Tested {
    let sandbox = binaries("", "per_row=10000")?;
    let ran = sandbox.bench(GATE)?.exits(1);
    assert_says(&ran.stdout, "from old0123 to new0123, measured in turn");
    assert_says(&ran.stdout, "batch 2 blas 5.00 ms 5.02 ms +0.4% 6 batch 64");
    assert_says(&ran.stdout, "batch 64 blas 5.00 ms 5.64 ms +12.8% 12 0.00024 SLOWER");
    assert_eq!(sandbox.bench("compare regress/base regress/new")?.exits(1).stdout, ran.stdout);

    // A worker fails if another is alive. The first two are the pilots.
    let journal = sandbox.read("journal")?;
    let starts: Vec<&str> = journal.lines().filter_map(|l| l.strip_suffix(" start warm")).collect();
    let pairs: Vec<&[&str]> = starts[2..].chunks(2).collect();
    let base_first = pairs.iter().filter(|pair| **pair == ["old", "new"]).count();
    let new_first = pairs.iter().filter(|pair| **pair == ["new", "old"]).count();
    assert!(base_first + new_first == 18 && base_first.min(new_first) >= 4, "{starts:?}");
    assert!(!journal.contains(" hit "), "no session sees a batch twice");
    Ok(())
}

#[test]
fn a_sweep_that_is_unlucky_on_one_side_is_no_regression() -> Tested {
    let options = "threads=1,2 best_threads=2";
    // Left to itself, the new side's pilot would see two threads stall, and choose one.
    let ran = binaries(options, &format!("{options} pilot_stalls=2"))?.bench(GATE)?.exits(0);
    assert_says(&ran.stdout, "No regression of more than 5% in 2 cells.");
    Ok(())
}

#[test]
fn each_side_runs_its_own_binarys_program() -> Tested {
    let sandbox = Sandbox::new()?;
    let model = "from onnx_writer import Model
for name, twice in [('old.onnx', False), ('m.onnx', True)]:
    m = Model()
    y = m('Tanh', m.input('x', 'float32', ['rows', 64]))
    m.save(name, y=m('Tanh', y) if twice else y)";
    sandbox.numpy(model)?;
    // The old binary makes a lighter program of the same name.
    let swap = "[ \"$1\" = eval ] && shift 2 && set -- eval old.onnx \"$@\"";
    sandbox
        .write("old", format!("#!/bin/sh\n{swap}\nexec {} \"$@\"\n", shlex::try_quote(BENCH)?))?;
    std::fs::set_permissions(sandbox.path().join("old"), PermissionsExt::from_mode(0o755))?;
    sandbox.bench("regress old m.onnx --batch 8 --engines blas --threshold 1000")?.exits(0);
    let operations = |side: &str| -> Tested<u64> {
        let folder = std::fs::read_dir(sandbox.path().join(format!("regress/{side}/results")))?;
        let machine = folder.flatten().next().ok_or("no machine")?.path();
        let file = std::fs::read_dir(machine)?.flatten().next().ok_or("no record")?.path();
        Ok(Summary::new(&Record::read(&file)?).points[0].1.operations)
    };
    assert_eq!(2 * operations("base")?, operations("new")?);
    Ok(())
}

#[test]
fn a_wrong_answer_is_a_regression() -> Tested {
    let ran = binaries("", "fault=zeros at=64")?.bench(GATE)?.exits(1);
    assert_says(&ran.stdout, "Failed: world-model at batch 64, blas");
    Ok(())
}

#[test]
fn the_real_binary_serves_as_a_base() -> Tested {
    let sandbox = Sandbox::new()?;
    let base = shlex::try_quote(BENCH)?;
    let ran = sandbox
        .bench(&format!("regress {base} world-model --batch 3 --threshold 1000 --pairs 12"))?;
    assert_says(&ran.exits(0).stdout, "No regression of more than 1000% in 2 cells.");
    sandbox.bench("regress nothing")?.refuses(&["nothing: entity not found", "make regress"]);
    sandbox.bench("regress /bin/echo")?.refuses(&["its --version is not bench's"]);
    sandbox.bench(&format!("regress {base} --batch 3"))?.refuses(&["name a workload"]);
    Ok(())
}

/// At this size the reference samples rows, so the engines compare their whole answers.
#[test]
fn a_rounds_passes_are_cross_checked_each_against_its_own_batches() -> Tested {
    let base = shlex::try_quote(BENCH)?;
    let gate = format!("regress {base} saxpy --batch 20000 --threshold 1000 --pairs 12");
    let ran = Sandbox::new()?.bench(&gate)?.exits(0);
    assert_says(&ran.stdout, "No regression of more than 1000% in 2 cells.");
    Ok(())
}

#[test]
fn publishing_only_ever_adds_to_the_results_branch() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.git("init --quiet --bare remote")?;
    sandbox.git("init --quiet")?;
    sandbox.git("remote add origin remote")?;
    sandbox.store("committed", &run(1, &[1, 64], 6)?)?;
    sandbox.git("add results")?;
    sandbox.git("commit --quiet -m first")?;
    for day in [2, 3, 3] {
        let file = format!("in{day}/box/day-{day}.jsonl");
        sandbox.write(&file, text(&run(day, &[1, 64], 6)?)?)?;
        let mut publish = sandbox.command("sh", "");
        publish.args([&script(".ci/publish.sh"), BENCH, &format!("in{day}")]);
        Ran::of(&mut publish)?.exits(0);
    }
    let stored = sandbox.git("-C remote ls-tree -r --name-only results -- results")?;
    let names = ["committed", "day-2", "day-3"].map(|name| format!("results/box/{name}.jsonl"));
    assert_eq!(stored, names.join("\n"));
    assert_eq!(sandbox.git("-C remote rev-list --count results")?, "2");
    assert_says(
        &sandbox.git("-C remote show results:reports/workloads/world-model.md")?,
        "box/day-3.jsonl",
    );
    assert!(!sandbox.git("-C remote ls-tree -r --name-only results")?.contains(".png"));
    assert!(sandbox.path().join("target/publish/reports/plots/box-overtake.png").exists());
    assert_eq!(sandbox.git("status --porcelain --untracked-files=no")?, "");
    Ok(())
}
