//! `xetal` and `xetal-gpu` as engines, on a stand-in that has their flags and formats.

use std::os::unix::fs::PermissionsExt;

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, device, python, script};

/// It has chance, a mark, a library, a tuple, and a top level that must not be run.
const SOURCE: &str = r#""gp:" u_se< "Gpu"
"h2:" u_se< "Half"
"no:" u_se< "Absent"
n := 6
(w, bias) := ((f_loat (4 c_at n) r_eshape r_oll! (4 * n) r_eshape 9) / 9.0, -0.5)
table := 20 2 r_eshape f_loat r_ange 40
u:l_ayer := "float" gp:a_ccel< "{ x -> h2:h_alf bias + x '+ '* i_nner w }"
u:b_oth := { x ids scale -> (u:l_ayer x, scale * ids s_elect table) } # three arguments
scale := 3.0
x := 5 4 r_eshape 0.0 1.0
y := u:l_ayer x; '+ r_/ y
1 / 0
"#;

fn bench(arguments: &str, fault: &str) -> Tested<Ran> {
    let sandbox = Sandbox::new()?;
    sandbox.write("models/m.xtl", SOURCE)?;
    sandbox.write("models/Half.xtl", "l:h_alf := { _r / 2.0 }")?;
    let stand_in =
        shlex::try_join([python(), &script("harness/cli/tests/support/xetal_tools.py")])?;
    for tool in ["bin/xetal", "bin/xetal-gpu"] {
        sandbox.write(tool, format!("#!/bin/sh\nexec {stand_in} \"$@\"\n"))?;
        std::fs::set_permissions(sandbox.path().join(tool), PermissionsExt::from_mode(0o755))?;
    }
    let path = format!("{}/bin:{}", sandbox.path().display(), std::env::var("PATH")?);
    let mut command = sandbox.command(BENCH, arguments);
    command.env("PATH", path).env("BENCH", BENCH).env("DEVICE", device()?.facts.name);
    Ran::of(command.env("FAULT", fault))
}

#[test]
fn each_tool_gives_the_answer_of_a_function_or_of_the_top_level() -> Tested {
    let calls = [
        "--function b_oth --input x --input ids=i64[batch] --batch 3",
        "--input x --resident w=f32[4,7]",
        "--input x --result y --dim n=2 --batch 1",
        "--input y",
    ];
    for call in calls {
        let check = format!("check models/m.xtl {call} --engines xetal,xetal-gpu,xetal-gpu-mojo");
        let table = bench(&check, "")?.exits(0).stdout;
        assert_eq!(table.matches("  ok").count(), 3, "{call}: {table}");
    }
    Ok(())
}

#[test]
fn the_card_gets_both_verdicts_and_the_phases_that_it_printed() -> Tested {
    let run = "models/m.xtl --input x --engines ndarray,blas,xetal,xetal-gpu --format csv \
               --command 'xetal-gpu=bin/xetal-gpu --tile 8'";
    let ran = bench(run, "")?.exits(0);
    assert_eq!(ran.stderr.matches("Verdict: ").count(), 2, "{}", ran.stderr);
    let rows = ran.rows()?;
    let row = |engine: &str| rows.iter().find(|row| row["engine"] == engine).ok_or("no row");
    assert_eq!([&row("xetal")?["role"], &row("xetal-gpu")?["role"]], ["reference", "device"]);
    for (phase, printed) in [("upload_ns", 200e3), ("kernel_ns", 300e3), ("readback_ns", 100e3)] {
        let share = row("xetal-gpu")?[phase].parse::<f64>()? / printed;
        assert!((0.9..1.1).contains(&share), "{phase}: {share}");
    }
    Ok(())
}

#[test]
fn words_for_an_answer_and_work_left_to_the_host_are_failures() -> Tested {
    let eval = |engine: &str, fault| {
        bench(&format!("eval models/m.xtl --input x --engine {engine}"), fault)
    };
    let said = eval("xetal", "words")?.exits(1).stderr;
    assert_says(
        &said,
        "It printed \"error[shape]: no such luck\". The command was `xetal run driver.xtl`",
    );
    assert_says(&eval("xetal-gpu", "host")?.exits(1).stderr, "it cannot lower all of the call");
    Ok(())
}
