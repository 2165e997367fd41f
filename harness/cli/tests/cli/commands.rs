//! Plain programs as engines, and a Rust runtime as a worker.

use std::collections::HashSet;
use std::path::Path;

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says};

const SQUARE: &str = "square.xtl --input x=f32[batch,3] --batch 2 --device none";

/// Squares a file of text, and notes its first number. Its first argument is an awk statement to run before.
const PROGRAM: &str = r#"head -n 1 "$2" >> seen
exec awk "{ for (i = 1; i <= NF; i++) { y = \$i * \$i; $1; printf \"%.9g \", y } }" "$2"
"#;

fn square() -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    sandbox.write("square.xtl", "u:s_quare := { x -> x * x }")?;
    sandbox.write("square.sh", PROGRAM)?;
    Ok(sandbox)
}

fn with_command(sandbox: &Sandbox, arguments: &str, command: &str) -> Tested<Ran> {
    Ran::of(sandbox.command(BENCH, arguments).args(["--command", command]))
}

#[test]
fn each_round_runs_it_once_on_fresh_inputs_and_leaves_no_file() -> Tested {
    let sandbox = square()?;
    let run = format!("{SQUARE} --engines blas,mine --format csv");
    let ran = with_command(&sandbox, &run, "mine=sh square.sh '' {x.txt}")?.exits(0);
    assert_says(&ran.stderr, "each call of mine starts a process");
    let mine = &ran.rows()?[1];
    assert_eq!([&mine["status"], &mine["samples"], &mine["rounds"]], ["complete", "6", "6"]);
    let seen = sandbox.read("seen")?;
    assert_eq!([seen.lines().count(), seen.lines().collect::<HashSet<_>>().len()], [7, 7]);
    let names = std::fs::read_dir(sandbox.path())?.flatten().map(|entry| entry.file_name());
    let left: Vec<_> =
        names.filter(|name| name.to_string_lossy().starts_with("overtake-")).collect();
    assert_eq!(left, ["overtake-bench.lock"]);
    Ok(())
}

#[test]
fn bench_eval_is_a_command_in_each_format() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("two words/f.xtl", "u:f_ := { x w -> (x * 2.0, f_loor x '+ '* i_nner w) }")?;
    let eval = format!("{} eval {{source}} --function {{function}}", shlex::try_quote(BENCH)?);
    let check = "check 'two words/f.xtl' --input x=f32[batch,4] --resident w=f32[4,2] --batch 5 --engines e";
    for files in [
        "{input} --resident w={w.xta}",
        "{inputs.npz} --resident w={w.txt}",
        "{x.xta} --resident w={residents.npz}",
    ] {
        let command =
            format!("e={eval} --batch {{batch}} --output {{outputs.npz}} --inputs {files}");
        assert_says(&with_command(&sandbox, check, &command)?.exits(0).stdout, " ok");
    }
    let as_text = format!(
        "e={} eval {{source}} --inputs {{x.txt}} --output {{result.txt}}",
        shlex::try_quote(BENCH)?
    );
    with_command(&square()?, &format!("check {SQUARE} --engines e"), &as_text)?.exits(0);
    Ok(())
}

#[test]
fn what_goes_wrong_is_shown_with_the_command() -> Tested {
    let sandbox = square()?;
    let cases = [
        ("sh square.sh 'y += 1' {x.txt}", "Wrong"),
        ("sh square.sh 'if (i == 1) continue' {x.txt}", "it has 4 numbers, and the outputs have 6"),
        ("echo $HOME; {x}", "It printed \"$HOME; "),
        (
            "sh -c 'echo broken >&2; exit 3' {x}",
            "(exit status: 3), and said \"broken\". The command was `sh -c",
        ),
        ("no-such-program {x}", "it cannot be run"),
        ("true {x} {output}", "its file is not the answer"),
        ("sh -c 'sleep 60' {x}", "hung"),
    ];
    for (command, words) in cases {
        let run = format!("{SQUARE} --engines c --rounds 1 --timeout 3");
        let ran = with_command(&sandbox, &run, &format!("c={command}"))?.exits(1);
        assert_says(&(ran.stderr + &ran.stdout), words);
    }
    Ok(())
}

#[test]
fn a_template_that_cannot_work_is_refused_before_anything_runs() -> Tested {
    let sandbox = square()?;
    let cases = [
        (SQUARE, "c=run", "it is not given the input x; add {x.npy}"),
        (SQUARE, "c=run {y}", "{y} names nothing. The arrays are x, result"),
        (SQUARE, "c=run {x", "a brace has no partner"),
        (SQUARE, "c=run {x} {device}", "this run has no device"),
        (SQUARE, "c:gpu=run {x}", "a role is tuned, device or reference"),
        (SQUARE, "c:device=run {x}", "c needs a device"),
        (SQUARE, "blas=run {x}", "the name blas is taken"),
        ("train-step --device none", "c=run {inputs.npz}", "keeps state between calls"),
        ("saxpy --device none", "xetal=xetal", "the engine xetal runs .xtl files only"),
    ];
    for (run, command, words) in cases {
        with_command(&sandbox, run, command)?.refuses(&[words]);
    }
    assert!(sandbox.records().is_empty());
    Ok(())
}

#[test]
fn the_example_runtime_is_an_engine_and_a_plain_program_is_not() -> Tested {
    let sandbox = square()?;
    let example = Path::new(BENCH).with_file_name("examples").join("runtime");
    let run = |command: &str| {
        let mut bench = sandbox.command(BENCH, &format!("{SQUARE} --engines mine --rounds 1"));
        Ran::of(bench.args(["--engine-command", &format!("mine={}", shlex::try_quote(command)?)]))
    };
    run(&example.to_string_lossy())?.exits(0);
    assert_says(&run("true")?.exits(1).stderr, "a plain program is given with --command");
    Ok(())
}

#[test]
fn the_gate_takes_two_commands() -> Tested {
    let sandbox = square()?;
    sandbox.write("slow.sh", "sleep 0.1; exec sh square.sh '' \"$1\"")?;
    let gate = |base: &str, new: &str| {
        let flags = format!("regress {SQUARE} --pairs 12 --base-command \"c=sh {base} {{x.txt}}\"");
        with_command(&sandbox, &flags, &format!("c=sh {new} {{x.txt}}"))
    };
    assert_says(&gate("square.sh ''", "slow.sh")?.exits(1).stdout, "slower");
    assert_says(&gate("slow.sh", "square.sh ''")?.exits(0).stdout, "No regression");
    let alone = sandbox.bench(&format!("regress {SQUARE} --base-command c=old"))?;
    alone.refuses(&["give the new one too"]);
    Ok(())
}

#[test]
fn the_gate_takes_two_files() -> Tested {
    let sandbox = square()?;
    sandbox.write("heavy.xtl", "u:s_quare := { x -> 300 't_anh p_ower x }")?;
    let gate = |files: &str| {
        sandbox.bench(&format!(
            "regress {files} --input x=f32[batch,64] --batch 8 --engines blas --pairs 12"
        ))
    };
    assert_says(&gate("square.xtl heavy.xtl")?.exits(1).stdout, "slower");
    assert_says(&gate("heavy.xtl square.xtl")?.exits(0).stdout, "No regression");
    gate("square.xtl")?.refuses(&["name the new file after the old one"]);
    Ok(())
}
