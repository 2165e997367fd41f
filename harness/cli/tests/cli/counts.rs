//! The exact counts, held against the committed ones.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says, repository};

#[test]
fn the_counts_are_the_committed_ones_and_a_rise_fails() -> Tested {
    let sandbox = Sandbox::new()?;
    let committed = std::fs::read_to_string(repository().join(".ci/counts.csv"))?;
    // 432 floats go up and 144 come back, in one kernel of two products whose 37,072 weights stay resident.
    let row = "world-model,batch=1,1,1728,576,";
    let fewer = "world-model,batch=1,0,1729,576,";
    assert!(committed.contains(&format!("{row}151104,148288,0,1,0\n")), "{committed}");
    sandbox.write("fewer.csv", committed.replace(row, fewer))?;
    let ran = sandbox.bench("counts --format csv --against fewer.csv")?;
    assert_eq!(ran.stdout, committed, "if the change is meant, run `make counts-update`");
    assert_eq!(
        ran.exits(1).stderr,
        "Improved: world-model at batch=1: uploaded_bytes went from 1729 to 1728.\n\
         Regression: world-model at batch=1: launches went from 0 to 1.\n"
    );
    Ok(())
}

#[test]
fn a_file_with_no_counts_guards_nothing_and_is_refused() -> Tested {
    let sandbox = Sandbox::new()?;
    for (contents, problem) in
        [("", "holds no count"), ("workload,point,launches\na,b,c\n", "\"c\" is no count")]
    {
        sandbox.write("counts.csv", contents)?;
        assert_says(&sandbox.bench("counts --against counts.csv")?.exits(2).stderr, problem);
    }
    Ok(())
}
