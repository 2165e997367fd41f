//! `bench sparse-experts`.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

#[test]
fn a_run_measures_both_forms_and_the_report_sets_them_side_by_side() -> Tested {
    let sandbox = Sandbox::new()?;
    let run = "sparse-experts --experts 4,8 --batch 64 --width 16 --engines blas --format csv";
    let rows = sandbox.bench(run)?.exits(0).rows()?;
    let dense = rows.iter().filter(|row| row["params"].contains("dense-form=1"));
    assert_eq!([rows.len(), dense.count()], [4, 2]);
    sandbox.bench("report")?.exits(0);
    let page = sandbox.read("reports/workloads/sparse-experts.md")?;
    assert_says(&page, "Where the sparse form beats the dense one:");
    assert_says(&page, "How many times as fast the sparse form's call is");
    sandbox.bench("sparse-experts --experts 1")?.refuses(&["give from 2 to 4096"]);
    Ok(())
}
