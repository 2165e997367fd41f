//! `bench tune`, and the cache of compiled programs.

use overtake_measure::record::{Entry, Record};

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, python, script};

/// Gives any device a card's kernels, and transfers to overlap.
const AS_CARD: &str = "format = \"overtake-machine\"\nversion = 1\n# Mine.\n\
    [facts]\nlocal_bytes = 32768\nunified_memory = false\n";

#[test]
fn a_run_uses_the_schedule_that_was_saved() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.write("machines/box.toml", AS_CARD)?;
    // The budget is spent at once, so only the two offers are tried.
    for _ in 0..2 {
        let ran =
            sandbox.bench("tune world-model --batch 9 --machine box --budget 0.001")?.exits(0);
        assert_says(&ran.stdout, "The budget ended each search that is marked +");
    }
    let text = sandbox.read("machines/box.toml")?;
    assert_says(&text, "# Mine.");
    assert_eq!(text.matches("for = \"world-model at batch 9\"").count(), 1, "{text}");

    let (head, _) = text.split_once("host_memory").ok_or("no call")?;
    let tile = "shape = [1, 9, 432, 64]\nrows = 32\ncolumns = 32\ndepth = 8\nitem_rows = 4\nitem_columns = 8\nslices = 2";
    sandbox.write(
        "machines/box.toml",
        format!("{head}host_memory = \"pinned\"\nchunks = 3\n[[tile]]\n{tile}"),
    )?;
    sandbox.bench("world-model --batch 9 --engines opencl --rounds 1 --machine box")?.exits(0);
    let record = Record::parse(&std::fs::read(&sandbox.records()[0])?)?;
    let Some(Entry::Schedule { chosen, stages, tried, .. }) =
        record.entries.iter().find(|e| matches!(e, Entry::Schedule { .. }))
    else {
        return Err("no schedule".into());
    };
    assert_eq!((chosen.settings["chunks"], tried.len()), (3, 1));
    assert_eq!(stages[0], "tiled product, 32×32×8, 4×8 an item, 2 slices");
    Ok(())
}

#[test]
fn a_whole_search_tries_more_than_the_offers() -> Tested {
    let ran = Sandbox::new()?.bench("tune matmul --size 48 --budget 3000")?.exits(0);
    let row = ran.stdout.lines().nth(1).ok_or("no row")?;
    let trials: usize = row.split_whitespace().nth(3).ok_or("no trials")?.parse()?;
    assert!(trials > 2 && !ran.stdout.contains('+'), "{}", ran.stdout);
    Ok(())
}

#[test]
fn an_engine_command_is_searched_beside_opencl_and_is_not_saved() -> Tested {
    let sandbox = Sandbox::new()?;
    let fake = script("harness/cli/tests/support/fake_engine.py");
    let tune = |options: &str| {
        let script = format!("{fake} threads=1,2,4 best_threads=2 {options}");
        let command = format!("--engine-command 'mine={} {script}'", python());
        sandbox.bench(&format!("tune world-model --batch 9 --machine box --budget 30 {command}"))
    };
    let ran = tune("")?.exits(0);
    assert_says(&ran.stdout, "world-model batch 9 opencl");
    assert_says(&ran.stdout, "world-model batch 9 mine 3 1.00 µs 2.00× threads 2");
    assert_eq!(sandbox.read("machines/box.toml")?.matches("[[call]]").count(), 1);

    let ran = tune("fault=middle at=9 on_threads=2")?.exits(1);
    assert_says(&ran.stderr, "mine: world-model at batch 9: a candidate (threads 2) was dropped");
    Ok(())
}

#[test]
fn a_tuner_with_nothing_to_tune_says_so() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.bench("tune --device none")?.refuses(&["opencl needs a device"]);
    sandbox.bench("probe --device none")?.refuses(&["there is no device to probe"]);
    sandbox.bench("tune world-model --docs 5")?.refuses(&["--docs is no flag of world-model"]);
    assert!(!sandbox.path().join("machines").exists());
    Ok(())
}

#[test]
fn compiled_programs_are_kept_and_a_damaged_one_is_compiled_again() -> Tested {
    let sandbox = Sandbox::new()?;
    let cache = sandbox.path().join("cache");
    let stored = || -> Tested<Vec<_>> {
        let mut command = sandbox.command(BENCH, "eval matmul --size 5 --engine opencl");
        Ran::of(command.env("XDG_CACHE_HOME", &cache))?.exits(0);
        let files = std::fs::read_dir(cache.join("overtake"))?.flatten();
        files
            .map(|file| Ok((file.path(), file.metadata()?.len(), file.metadata()?.modified()?)))
            .collect()
    };
    let first = stored()?;
    assert_eq!(first.len(), 1);
    assert_eq!(stored()?, first, "it is read, and not written again");
    std::fs::write(&first[0].0, [7; 40])?;
    assert!(stored()?[0].1 > 40);
    Ok(())
}
