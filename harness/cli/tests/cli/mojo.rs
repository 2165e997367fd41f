//! The `mojo` engine, from the command line.

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says};

/// With its caches in this folder of the sandbox.
fn bench(sandbox: &Sandbox, caches: &str, has_compiler: bool, arguments: &str) -> Tested<Ran> {
    let mut command = sandbox.command(BENCH, arguments);
    command.env("XDG_CACHE_HOME", sandbox.path().join(caches));
    command.envs((!has_compiler).then_some(("OVERTAKE_MOJO", "no-such-compiler")));
    Ran::of(&mut command)
}

#[test]
fn without_its_compiler_the_engine_says_how_to_install_it() -> Tested {
    let sandbox = Sandbox::new()?;
    let pin = "max-core==26.7.0";
    for arguments in ["saxpy --engines blas,mojo", "check saxpy --build-for sm_120"] {
        bench(&sandbox, "empty", false, arguments)?.refuses(&[
            "Mojo is not installed",
            "make mojo",
            pin,
        ]);
    }
    assert!(include_str!("../../../../Makefile").contains(pin));
    assert!(sandbox.records().is_empty());
    sandbox.bench("saxpy --build-for h100")?.refuses(&["such as sm_120"]);
    sandbox.bench("saxpy --build-for apple-m1 --precision f64")?.refuses(&["Metal has no f64"]);
    Ok(())
}

#[test]
fn a_users_own_engine_may_still_be_called_mojo() -> Tested {
    let worker = shlex::try_quote(&format!("mojo={BENCH} worker blas"))?.into_owned();
    let arguments = format!(
        "saxpy --batch 64 --rounds 1 --device none --engines mojo --engine-command {worker}"
    );
    let ran = bench(&Sandbox::new()?, "empty", false, &format!("{arguments} --format csv"))?;
    assert_eq!(ran.exits(0).rows()?[0]["role"], "tuned");
    Ok(())
}

#[test]
fn its_source_is_printed_with_each_shared_kernel_once() -> Tested {
    let ran = bench(&Sandbox::new()?, "empty", false, "kernel denoiser --batch 128 --engine mojo")?;
    let source = ran.exits(0).stdout;
    assert_says(&source, "# ==== Stage 1: t0 = max(noise · w1");
    assert_eq!(source.matches("# ==== Stage ").count(), 20);
    assert!((2..=4).contains(&source.matches("\n@export\n").count()), "{source}");
    Ok(())
}

#[test]
#[ignore = "needs Mojo"]
fn a_cache_of_mojos_is_filled_once_and_then_works_elsewhere_with_no_compiler() -> Tested {
    let sandbox = Sandbox::new()?;
    let run = "world-model --batch 1..4 --engines blas,mojo --rounds 1";
    let first = bench(&sandbox, "here", true, &format!("{run} --details"))?.exits(0);
    assert_eq!(first.stderr.matches("building ").count(), 1, "{}", first.stderr);
    assert_says(&first.stdout, "Cold setup: mojo at batch 1");
    assert_says(&first.stdout, "Where mojo's time goes");
    let probed = bench(&sandbox, "here", true, "probe")?.exits(0);
    assert_says(&probed.stdout, "Proof by Mojo ");
    if crate::support::device()?.facts.kind != overtake_array::DeviceKind::Cpu {
        return Ok(());
    }

    assert_says(&first.stdout, "mojo: Mojo on the CPU (a CPU, not a card)");
    let filled = bench(&sandbox, "here", true, &format!("{run} --build-for cpu"))?.exits(0);
    assert_says(&filled.stdout, "Built 0 new kernels");
    Ran::of(&mut sandbox.command("cp", "-R here there"))?.exits(0);
    let moved = bench(&sandbox, "there", false, &format!("{run} --details"))?.exits(0);
    assert_says(&moved.stdout, "Score on blas and mojo: 1,897 of 1,936 exact");
    assert!(!moved.stdout.contains("Cold setup"), "{}", moved.stdout);
    bench(&sandbox, "there", false, "check softmax --engines mojo")?
        .refuses(&["compiler is needed"]);
    Ok(())
}

#[test]
#[ignore = "needs Mojo"]
fn mojo_passes_the_check_on_every_workload() -> Tested {
    // Each further size and format has kernels of its own, and each kernel takes half a second.
    let arguments = "check --engines mojo --batch 4 --weights-format f16";
    let ran = bench(&Sandbox::new()?, "caches", true, arguments)?.exits(0);
    for workload in overtake_workloads::all() {
        let name = format!("{} ", workload.about().name);
        let row = ran.stdout.lines().find(|line| line.starts_with(&name)).unwrap_or_default();
        assert!(row.contains("  mojo  ") && row.contains("  ok  "), "{}", ran.stdout);
    }
    Ok(())
}
