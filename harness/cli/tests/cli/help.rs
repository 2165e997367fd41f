//! `--help`, and the shells' completions.

use crate::sandbox::{Ran, Sandbox};
use crate::support::{Tested, assert_says};

#[test]
fn the_first_help_fits_a_screen_of_24_by_80() -> Tested {
    let help = Sandbox::new()?.bench("--help")?.exits(0).stdout;
    assert!(help.lines().count() <= 24, "{help}");
    assert!(help.lines().all(|line| line.chars().count() <= 80), "{help}");
    assert_says(&help, "suite Measure every workload");
    Ok(())
}

#[test]
fn a_workloads_help_has_its_own_flags_and_no_others() -> Tested {
    let sandbox = Sandbox::new()?;
    let has = |help: &str, flag: &str| {
        help.lines().any(|line| line.trim().starts_with(&format!("--{flag} ")))
    };
    let abouts: Vec<_> =
        overtake_workloads::all().iter().map(|workload| workload.about()).collect();
    let flags = |about: &overtake_array::About| -> Vec<String> {
        let sizes = about.flags.iter().map(|flag| flag.name.clone());
        sizes.chain(about.settings.iter().map(|setting| setting.name.clone())).collect()
    };
    let all: Vec<String> =
        abouts.iter().flat_map(flags).chain(["range", "function"].map(Into::into)).collect();
    let mut cases: Vec<_> = abouts.iter().map(|about| (about.name.clone(), flags(about))).collect();
    cases.push(("--rounds 3 a.onnx".into(), ["batch", "dim", "range"].map(Into::into).into()));
    cases.push(("explain a.xtl".into(), ["batch", "dim", "function"].map(Into::into).into()));
    for (words, expected) in cases {
        let help = sandbox.bench(&format!("{words} --help"))?.exits(0).stdout;
        assert!(has(&help, "device"), "{help}");
        for flag in &all {
            assert_eq!(has(&help, flag), expected.contains(flag), "--{flag} in:\n{help}");
        }
    }
    assert_says(&sandbox.bench("world-model -h")?.exits(0).stdout, "[default: 1..8192]");
    sandbox.bench("wrold-model --help")?.refuses(&["did you mean `world-model`"]);
    assert_says(
        &sandbox.bench("export --workload gone --help")?.exits(0).stdout,
        "Usage: bench export",
    );
    Ok(())
}

#[test]
fn bash_completes_verbs_workloads_and_their_flags() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("bench.bash", sandbox.bench("completions bash")?.exits(0).stdout)?;
    let completed = |line: &str| -> Tested<String> {
        let script = format!(
            "source bench.bash; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _bench bench ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        Ok(Ran::of(sandbox.command("bash", "-c").arg(script))?.exits(0).stdout.trim().to_owned())
    };
    assert_eq!(completed("bench wor")?, "world-model");
    assert_eq!(completed("bench suite --min")?, "--minutes");
    assert_eq!(completed("bench retrieval --do")?, "--docs");
    assert_eq!(completed("bench world-model --do")?, "");
    for shell in ["zsh", "fish"] {
        assert_says(
            &sandbox.bench(&format!("completions {shell}"))?.exits(0).stdout,
            "world-model",
        );
    }
    Ok(())
}
