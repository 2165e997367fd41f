//! The peers, by name, from a binary with no checkout beside it.

use std::collections::BTreeSet;

use overtake_array::DeviceKind;

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, device, peer_python, python, repository};

fn bench(sandbox: &Sandbox, python: &str, arguments: &str) -> Tested<Ran> {
    Ran::of(sandbox.command(BENCH, arguments).env("OVERTAKE_PYTHON", python))
}

#[test]
fn a_peer_is_held_against_the_engine_on_its_side() -> Tested {
    let sandbox = Sandbox::new()?;
    for module in ["numpy", "json", "worker"] {
        sandbox.write(&format!("{module}.py"), "raise SystemExit('the folder was searched')")?;
    }
    let ran = bench(&sandbox, python(), "world-model --batch 4 --rounds 1 --engines blas,numpy")?
        .exits(0);
    assert_says(&ran.stdout, "batch numpy blas is");
    let rows = sandbox.bench("export")?.exits(0).rows()?;
    let ratio = rows[1]["median_ns"].parse::<f64>()? / rows[0]["median_ns"].parse::<f64>()?;
    let shown =
        ran.stdout.split_whitespace().find_map(|word| word.strip_suffix('×')).ok_or("no ratio")?;
    assert!(
        (shown.replace(',', "").parse::<f64>()? / ratio - 1.0).abs() < 0.06,
        "{shown} for {ratio}"
    );
    Ok(())
}

#[test]
fn a_missing_library_is_named_and_costs_only_its_own_cells() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("hiding/torch.py", "raise ModuleNotFoundError(name='torch')")?;
    let mut command = sandbox
        .command(BENCH, "world-model --batch 4 --rounds 1 --engines blas,torch-cpu --format csv");
    let ran =
        Ran::of(command.env("OVERTAKE_PYTHON", python()).env("PYTHONPATH", "hiding"))?.exits(1);
    assert_says(&ran.stderr, "torch-cpu: its Python lacks torch; install that, or name another");
    let statuses: Vec<String> = ran.rows()?.iter().map(|row| row["status"].clone()).collect();
    assert_eq!(statuses, ["complete", "failed"]);
    Ok(())
}

#[test]
#[ignore = "needs PyTorch"]
fn torch_passes_the_check_on_every_workload() -> Tested {
    let ran = bench(&Sandbox::new()?, &peer_python(), "check --engines torch-cpu")?.exits(0);
    assert_says(&ran.stdout, "world-model on torch-cpu: 1,897 of 1,936 exact");
    Ok(())
}

#[test]
#[ignore = "needs MLX"]
fn mlx_passes_the_check_on_every_workload_and_names_its_device() -> Tested {
    let ran = bench(&Sandbox::new()?, &peer_python(), "check --engines mlx")?.exits(0);
    let kind = if cfg!(target_os = "macos") { "(gpu)" } else { "(cpu)" };
    for workload in overtake_workloads::all() {
        let name = format!("{} ", workload.about().name);
        let row = ran.stdout.lines().find(|line| line.starts_with(&name)).unwrap_or_default();
        assert!(row.contains("  ok  ") && row.ends_with(kind), "{}", ran.stdout);
    }
    assert_says(&ran.stdout, "world-model on mlx: 1,897 of 1,936 exact");
    bench(
        &Sandbox::new()?,
        &peer_python(),
        "check world-model --batch 7 --precision f16 --engines mlx",
    )?
    .exits(0);
    Ok(())
}

#[test]
#[ignore = "needs MLX"]
fn the_suite_adds_mlx_on_its_kind_of_device_unless_a_line_names_its_engines() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("list", "saxpy --batch 64\nsum --batch 64 --engines blas,opencl")?;
    bench(&sandbox, &peer_python(), "suite list --rounds 1 --minutes 5")?.exits(0);
    let rows = sandbox.bench("export")?.exits(0).rows()?;
    let by_mlx = rows.iter().filter(|row| row["engine"] == "mlx");
    assert!(by_mlx.clone().all(|row| !row["kernel_ns"].is_empty()), "{rows:?}");
    let workloads: BTreeSet<&str> = by_mlx.map(|row| row["workload"].as_str()).collect();
    let is_gpu = device()?.facts.kind == DeviceKind::Gpu;
    let expected = (is_gpu == cfg!(target_os = "macos")).then_some("saxpy");
    assert_eq!(workloads, BTreeSet::from_iter(expected));
    Ok(())
}

#[test]
fn the_protocol_pages_example_is_an_engine() -> Tested {
    let sandbox = Sandbox::new()?;
    let page = std::fs::read_to_string(repository().join("docs/protocol.md"))?;
    let example = page.split("```python\n").nth(1).and_then(|rest| rest.split("```").next());
    sandbox.write("mine.py", example.ok_or("no example")?)?;
    let mut command =
        sandbox.command(BENCH, "matmul --size 33 --rounds 1 --engines blas,mine --engine-command");
    command.arg(format!("mine={} -B mine.py", shlex::try_quote(python())?));
    let ran = Ran::of(command.env("PYTHONPATH", repository().join("baselines/peers")))?.exits(0);
    assert_says(&ran.stdout, "size mine blas is");
    Ok(())
}
