//! `bench suite`.

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, python, script};

const LIST: &str = "\
# Sizes that are quick anywhere.
bench world-model --batch 1,8

./bench 'my models/double.xtl' --input 'x=f32[batch,8]' --batch 2,64   # Beside the list.
";

#[test]
fn a_list_is_probed_measured_reported_and_summed_up() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("lists/mine.txt", format!("\u{feff}{}", LIST.replace('\n', "\r\n")))?;
    sandbox.write("lists/my models/double.xtl", "u:d_ouble := { x -> x + x }")?;
    let ran = sandbox.bench("suite lists/mine.txt --minutes 600 --machine box")?.exits(0);
    assert_says(&ran.stdout, "workload by overtakes ndarray overtakes the fastest speed-up");
    assert_says(&ran.stderr, "[2/2] my models/double.xtl");
    assert_says(&ran.stderr, "min left");
    assert_says(&sandbox.read("machines/box.toml")?, "launch_us");
    assert_says(&sandbox.read("reports/cards/box.md")?, "double.xtl");

    let rows = sandbox.bench("export --format crossovers")?.exits(0).rows()?;
    let rivals: Vec<&str> = rows.iter().map(|row| &*row["against"]).collect();
    assert_eq!(rivals, ["ndarray", "fastest", "ndarray", "fastest"]);
    assert!(rows.iter().all(|row| row["course"] != "withheld"), "{rows:?}");
    assert!(!sandbox.path().join("results/.unfinished-suite.json").exists());
    Ok(())
}

#[test]
fn a_routes_first_run_has_its_cold_setup_however_late() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("list", "saxpy --batch 64 --engines blas,opencl --rounds 1")?;
    sandbox.bench("suite list --minutes 0.01")?.exits(0);
    assert_says(&sandbox.bench("show results --details")?.exits(0).stdout, "Cold setup: opencl");
    Ok(())
}

#[test]
fn every_wrong_line_is_named_before_anything_runs() -> Tested {
    let sandbox = Sandbox::new()?;
    let lines = [
        ("wrold-model", "world-model"),
        ("saxpy --bacth 4", "--bacth"),
        ("saxpy --batch 9..1", "a range runs upward"),
        ("missing.onnx", "missing.onnx"),
        ("saxpy --engines blsa", "there is no engine"),
        ("report", "a line measures one workload"),
        ("saxpy --dir elsewhere", "a suite has one folder"),
        ("saxpy --machine 'open", "a quote is not closed"),
    ];
    sandbox.write("list", format!("sum --batch 4\n{}", lines.map(|(line, _)| line).join("\n")))?;
    let ran = sandbox.bench("suite list")?.exits(2);
    let errors: Vec<&str> = ran.stderr.split("error: ").skip(1).collect();
    assert_eq!(errors.len(), lines.len(), "{}", ran.stderr);
    for ((number, error), (_, expected)) in (2..).zip(errors).zip(lines) {
        assert_says(error, &format!("list, line {number}: "));
        assert_says(error, expected);
    }
    assert!(sandbox.records().is_empty() && !sandbox.path().join("machines").exists());

    sandbox.write("empty", "# Nothing yet.\n")?;
    sandbox.bench("suite empty")?.refuses(&["it names no workload"]);
    sandbox.bench("suite absent")?.refuses(&["absent: cannot read it"]);
    sandbox.write("long", "sum\n".repeat(1001))?;
    sandbox.bench("suite long")?.refuses(&["the limit is 1000"]);
    sandbox.bench("suite list --rounds none")?.refuses(&["--rounds"]);
    Ok(())
}

#[test]
fn one_lines_failure_costs_only_that_line() -> Tested {
    let sandbox = Sandbox::new()?;
    let fake = script("harness/cli/tests/support/fake_engine.py");
    let card = shlex::try_join([
        python(),
        &fake,
        "device=1",
        "fixed=500",
        "lasts=1",
        "fault=zeros",
        "at=2",
    ])?;
    sandbox.write("list", "world-model --batch 2\nsum --batch 4e9,3e9\nworld-model --batch 3\n")?;
    let mut command = sandbox.command(BENCH, "suite list --minutes 600");
    command.args(["--engines", "blas,card", "--engine-command", &format!("card={card}")]);
    let ran = Ran::of(&mut command)?.exits(1);
    assert_says(&ran.stdout, "world-model: card at batch 2: next_frame[");
    assert_says(&ran.stdout, "sum --batch 4e9,3e9: no size can be measured.");
    assert_says(&ran.stdout, "world-model batch already at 3");
    Ok(())
}

#[test]
fn the_summary_says_why_a_verdict_is_missing_and_which_runs_have_warnings() -> Tested {
    let sandbox = Sandbox::new()?;
    let fake = script("harness/cli/tests/support/fake_engine.py");
    // A dead timer gets a warning.
    let card = shlex::try_join([python(), &fake, "device=0", "fixed=9000", "lasts=1"])?;
    sandbox.write("list", "world-model --batch 3 --rounds 1\n")?;
    let mut command = sandbox.command(BENCH, "suite list --minutes 600");
    command.args(["--engines", "blas,card", "--engine-command", &format!("card={card}")]);
    let ran = Ran::of(&mut command)?.exits(0);
    assert_says(&ran.stdout, "world-model: No verdict: one needs --rounds 6 or more.");
    assert_says(&ran.stdout, "The report has warnings about world-model.");
    Ok(())
}

#[test]
fn only_the_cells_that_look_slower_than_the_base_get_more_rounds() -> Tested {
    let sandbox = Sandbox::new()?;
    let fake = script("harness/cli/tests/support/fake_engine.py");
    sandbox.write("list", "world-model --batch 2,64 --rounds 2\n")?;
    let night = |per_row: &str, flags: &str| -> Tested<Ran> {
        let engine = shlex::try_join([python(), &fake, "fixed=100000", "lasts=1", per_row])?;
        let mut command = sandbox.command(BENCH, &format!("suite list --minutes 600 {flags}"));
        Ran::of(command.args(["--engines", "cpu", "--engine-command", &format!("cpu={engine}")]))
    };
    night("per_row=0", "--dir base")?.exits(0);
    night("per_row=500", "--dir new --against base --threshold 15")?.exits(0);
    let rows = sandbox.bench("export --dir new")?.rows()?;
    let rounds: Vec<_> = rows.iter().map(|row| [&row["batch"], &row["rounds"]]).collect();
    assert_eq!(rounds, [["2", "2"], ["64", "14"]]);
    night("per_row=0", "--against nowhere")?.refuses(&["--against nowhere"]);
    Ok(())
}

#[test]
fn a_suite_that_ran_out_of_time_goes_on_where_it_stopped() -> Tested {
    let sandbox = Sandbox::new()?;
    // Its first line outlasts the least time that a suite can have.
    let slow = "world-model --batch 1 --rounds 1 --engine-command 'slow=sleep 1'";
    sandbox.write("list", format!("{slow}\nsum --batch 4 --rounds 1\n"))?;
    let ran = sandbox.bench("suite list --device none --minutes 0.01")?.exits(1);
    assert_says(&ran.stdout, "sum --batch 4 --rounds 1: not reached.");
    assert_says(&ran.stdout, "The time ran out. The same command goes on from here.");
    let ran = sandbox.bench("suite list --device none --minutes 600")?.exits(1);
    assert_says(&ran.stderr, "going on after 1 of 2 runs");
    assert_says(&ran.stdout, "No device was measured for sum and world-model.");
    assert_eq!(sandbox.records().len(), 2);
    Ok(())
}
