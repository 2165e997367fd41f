//! `--device-memory`.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

/// Its weights take 1.05 MB.
const MODEL: &str = "decode --width 64 --layers 8";

#[test]
fn a_capped_run_streams_and_says_so_and_is_not_compared_with_a_whole_card() -> Tested {
    let sandbox = Sandbox::new()?;
    let explained =
        sandbox.bench(&format!("explain {MODEL} --device-memory 300kB"))?.exits(0).stdout;
    assert_says(&explained, "On the host: 918 kB of weights, which a call streams in 14 uploads");
    let roles =
        |role| explained.lines().filter(|line| line.contains(&format!("  {role}  "))).count();
    assert_eq!([roles("resident"), roles("streamed")], [2, 14], "{explained}");

    let run = format!("{MODEL} --engines blas,opencl");
    sandbox.bench(&run)?.exits(0);
    let capped = sandbox.bench(&format!("{run} --device-memory 300kB"))?.exits(0).stdout;
    assert_says(&capped, "300 kB of device memory");
    assert_says(&capped, "so opencl streams some from the host in each call");
    assert_says(&capped, "918 kB");

    let records = sandbox.records();
    let paths = shlex::try_join(records.iter().filter_map(|path| path.to_str()))?;
    let compared = sandbox.bench(&format!("compare {paths}"))?.exits(1);
    assert_says(&compared.stdout, "Not comparable (device memory all against 300 kB)");
    Ok(())
}

#[test]
fn a_cap_below_one_layer_is_refused() -> Tested {
    let sandbox = Sandbox::new()?;
    let ran = sandbox.bench(&format!("{MODEL} --engines opencl --device-memory 50kB"))?.exits(2);
    assert_says(&(ran.stdout + &ran.stderr), "even with one layer's weights there at a time");
    for size in ["0", "much"] {
        sandbox.bench(&format!("{MODEL} --device-memory {size}"))?.refuses(&["such as 4GiB"]);
    }
    Ok(())
}
