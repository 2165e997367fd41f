//! `bench compare`, on records whose times are known.

use overtake_array::Point;
use overtake_measure::MissingKind;
use overtake_measure::record::{Entry, Pair, Record};

use crate::forged::{run, slowed, text};
use crate::sandbox::{Ran, Sandbox};
use crate::support::{Tested, assert_says};

const BATCHES: [u64; 4] = [1, 16, 32, 256];

fn compare(base: &Record, new: &Record, flags: &str) -> Tested<Ran> {
    let sandbox = Sandbox::new()?;
    sandbox.write("base", text(base)?)?;
    sandbox.write("new", text(new)?)?;
    sandbox.bench(&format!("compare base new {flags}"))
}

#[test]
fn a_slowdown_fails_and_names_its_phase_and_its_crossover() -> Tested {
    let base = run(1, &BATCHES, 6)?;
    let new = slowed(run(2, &BATCHES, 6)?, &[32], 14_000);
    let ran = compare(&base, &new, "")?.exits(1);
    assert_says(
        &ran.stdout,
        "Slower: world-model at batch 32, opencl: +49.9%, from 28.1 µs to 42.1 µs.",
    );
    assert_says(&ran.stdout, "moved most is the kernel time, from 5.00 µs to 19.0 µs.");
    assert_says(&ran.stdout, "Crossover moved later: world-model on box");
    assert_says(&ran.stdout, "it was about 27 (26 to 27), and is between 32 and 256.");
    assert_says(&ran.stdout, "Regression: 1 of 8 cells slower by more than 5%.");
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 100), "{}", ran.stdout);

    assert_says(&compare(&new, &base, "")?.exits(0).stdout, "Faster: world-model at batch 32");
    compare(&base, &new, "--threshold 60")?.exits(0);
    compare(&base, &new, "--threshold 40%")?.exits(1);
    compare(&base, &new, "--threshold 0.1")?.refuses(&["it is a percentage"]);
    let same = compare(&base, &run(2, &BATCHES, 6)?, "")?.exits(0);
    assert!(!same.stdout.contains("Crossover"), "{}", same.stdout);
    Ok(())
}

#[test]
fn the_phase_that_moved_is_found_by_a_method_that_both_sides_have() -> Tested {
    let mut new = slowed(run(2, &BATCHES, 6)?, &[32], 14_000);
    for entry in &mut new.entries {
        if let Entry::Block(block) = entry
            && block.engine == "opencl"
        {
            block.split = vec![[41_000, 2000, 2000, 1000].into()];
        }
    }
    let ran = compare(&run(1, &BATCHES, 6)?, &new, "")?.exits(1);
    assert_says(&ran.stdout, "moved most is the kernel time, from 5.00 µs to 19.0 µs.");
    Ok(())
}

#[test]
fn a_summary_is_appended_as_markdown() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.store("a", &run(1, &BATCHES, 6)?)?;
    sandbox.write("new", text(&slowed(run(2, &BATCHES, 6)?, &[1], 9000))?)?;
    sandbox.write("summary.md", "earlier\n")?;
    let ran = sandbox.bench("compare . new --summary summary.md --format markdown")?.exits(1);
    assert_eq!(sandbox.read("summary.md")?, format!("earlier\n{}", ran.stdout));
    assert_says(
        &ran.stdout,
        "| batch 1 | opencl | 20.3 µs | 29.3 µs | +44.3% | 6 | &lt; 0.0001 | **SLOWER** |",
    );
    sandbox.bench("compare . new --summary no/such.md")?.refuses(&["--summary no/such.md"]);
    Ok(())
}

#[test]
fn rounds_that_could_show_nothing_fail() -> Tested {
    let ran = compare(&run(1, &BATCHES, 4)?, &run(2, &BATCHES, 4)?, "")?.exits(2);
    assert_says(&ran.stdout, "too few rounds. With as few as 4 rounds on a side");
    assert_says(&ran.stdout, "Measure 5 or more on each side");
    compare(&run(1, &BATCHES, 5)?, &run(2, &BATCHES, 5)?, "")?.exits(0);

    // Six pairs reach 1/64, which is enough for three suspects and not for four.
    let paired = |mut record: Record| {
        record.header.pair = Some(Pair { id: "x".to_owned() });
        record
    };
    let base = paired(run(1, &BATCHES, 6)?);
    let with = |batches| compare(&base, &paired(slowed(base.clone(), batches, 90_000)), "");
    with(&BATCHES[..3])?.exits(1);
    assert_says(
        &with(&BATCHES)?.exits(2).stdout,
        "too few rounds. With as few as 6 rounds on a side",
    );
    Ok(())
}

#[test]
fn other_circumstances_are_never_compared_silently() -> Tested {
    let base = run(1, &BATCHES, 6)?;
    let changed = |old: &str, new: &str| -> Tested<Record> {
        Ok(Record::parse(text(&run(2, &BATCHES, 6)?)?.replace(old, new).as_bytes())?)
    };
    let cases = [
        ("\"box\"", "\"shelf\"", "machine box against shelf"),
        ("\"workload_version\":1", "\"workload_version\":2", "workload version 1 against 2"),
        ("\"usable_threads\":2", "\"usable_threads\":1", "against AMD EPYC (1 thread)"),
        ("pinned", "pageable", "host memory pinned against pageable"),
        ("Test Card", "Other Card", "device Test Card against Other Card"),
    ];
    for (old, new, difference) in cases {
        let other = changed(old, new)?;
        let refused = compare(&base, &other, "--engines opencl")?.exits(2);
        assert_says(&refused.stdout, difference);
        assert_says(&refused.stdout, "Nothing to compare");
        assert_says(&compare(&base, &other, "--anyway")?.exits(0).stdout, difference);
    }
    let ran = compare(&base, &changed("0.3.21", "0.3.30")?, "")?.exits(0);
    assert_says(&ran.stdout, "Changed: blas was OpenBLAS 0.3.21");
    Ok(())
}

#[test]
fn what_is_missing_is_listed_and_fails_unless_it_is_allowed() -> Tested {
    let base = run(1, &[1, 16], 6)?;
    let others = run(2, &[16, 32, 64], 6)?;
    assert_says(&compare(&base, &others, "")?.exits(1).stdout, "2 cells of BASE not measured");
    let ran = compare(&base, &others, "--allow-missing")?.exits(0);
    let lines = [("NEW", "batch 1."), ("BASE", "batch 32; batch 64.")];
    for (side, sizes) in lines {
        let run = "world-model on box, pinned host memory";
        assert_says(
            &ran.stdout,
            &format!("Missing from {side}: {run}: blas and opencl at {sizes}"),
        );
    }
    assert_says(&compare(&base, &run(2, &[32], 6)?, "")?.exits(2).stdout, "Nothing to compare");

    let mut new = run(2, &[1, 16], 6)?;
    new.entries.pop();
    assert_says(&compare(&base, &new, "")?.exits(2).stdout, "Left out: new is incomplete.");
    let point = Point::default().with("batch", 16);
    let missing = MissingKind::WrongAnswer.because("NaN");
    new.entries
        .extend([Entry::Missing { engine: "opencl".to_owned(), point, missing }, Entry::End]);
    assert_says(
        &compare(&base, &new, "")?.exits(1).stdout,
        "Failed: world-model at batch 16, opencl: NaN.",
    );
    Ok(())
}

#[test]
fn a_cell_that_loses_its_time_fails_unless_that_is_allowed() -> Tested {
    for (kind, status) in [(MissingKind::TooLarge, "refused"), (MissingKind::OverBudget, "skipped")]
    {
        let [mut base, mut new] = [run(1, &[1, 16], 6)?, run(2, &[1, 16], 6)?];
        let point = Point::default().with("batch", 16);
        let missing = kind.because("no room");
        new.entries.insert(0, Entry::Missing { engine: "opencl".to_owned(), point, missing });
        let allowed = compare(&base, &new, "--allow-missing")?.exits(0);
        assert_says(&allowed.stdout, &format!("No time in NEW ({status})"));
        assert_says(&compare(&base, &new, "")?.exits(1).stdout, "Failed: world-model at batch 16");
        compare(&new, &base, "")?.exits(0);
        [base.header.pair, new.header.pair] = [0; 2].map(|_| Some(Pair { id: "x".to_owned() }));
        assert_says(&compare(&base, &new, "")?.exits(1).stdout, "Failed: world-model at batch 16");
    }
    Ok(())
}

#[test]
fn a_device_that_is_gone_or_replaced_fails() -> Tested {
    let base = run(1, &BATCHES, 6)?;
    let mut gone = run(2, &BATCHES, 6)?;
    gone.header.engines.retain(|engine| engine != "opencl");
    gone.entries.retain(|entry| match entry {
        Entry::Block(block) => block.engine != "opencl",
        Entry::Engine(entry) => entry.engine != "opencl",
        _ => true,
    });
    let replaced = text(&run(2, &BATCHES, 6)?)?.replace("Test Card", "Stand-in");
    for new in [gone, Record::parse(replaced.as_bytes())?] {
        assert_says(&compare(&base, &new, "")?.exits(1).stdout, "4 cells of BASE not measured");
        compare(&base, &new, "--engines blas")?.exits(0);
    }
    Ok(())
}

#[test]
fn a_store_owes_every_workload_and_one_record_only_its_own() -> Tested {
    let sandbox = Sandbox::new()?;
    let mut other = run(1, &BATCHES, 6)?;
    other.header.workload = "denoiser".to_owned();
    let mut outdated = run(2, &BATCHES, 6)?;
    outdated.header.workload_version = 0;
    sandbox.store("other", &other)?;
    sandbox.store("outdated", &outdated)?;
    sandbox.store("own", &run(3, &BATCHES, 6)?)?;
    sandbox.write("new/a.jsonl", text(&run(4, &BATCHES, 6)?)?)?;
    sandbox.bench("compare . new/a.jsonl")?.exits(0);
    assert_says(&sandbox.bench("compare . new")?.exits(1).stdout, "8 cells of BASE not measured");
    sandbox.bench("compare . new --workload world-model")?.exits(0);
    Ok(())
}

#[test]
fn a_run_is_never_its_own_base() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.store("old", &run(1, &BATCHES, 6)?)?;
    sandbox.store("new", &slowed(run(2, &BATCHES, 6)?, &[1], 9000))?;
    sandbox.write("copy.jsonl", sandbox.read("results/box/new.jsonl")?)?;
    for sides in [". results/box/new.jsonl", ". copy.jsonl", "results/box/old.jsonl ."] {
        let ran = sandbox.bench(&format!("compare {sides}"))?.exits(1);
        assert_says(&ran.stdout, "in runs day-1 and day-2");
    }
    sandbox.bench("compare . results")?.refuses(&["never its own base"]);
    Ok(())
}

#[test]
fn an_unknown_name_in_a_filter_is_refused() -> Tested {
    let [base, new] = [run(1, &BATCHES, 6)?, run(2, &BATCHES, 6)?];
    compare(&base, &new, "--engines blas,opncl")?.refuses(&["\"opncl\"", "evaluator, opencl"]);
    compare(&base, &new, "--machine bx")?.refuses(&["--machine", "they have box"]);
    compare(&base, &new, "--workload world")?.refuses(&["--workload", "they have world-model"]);
    Ok(())
}

#[test]
fn one_stalled_round_hides_nothing_among_hundreds_of_cells() -> Tested {
    let batches: Vec<u64> = (1..=265).collect();
    let mut base = run(1, &batches, 8)?;
    for entry in &mut base.entries {
        if let Entry::Block(block) = entry
            && block.round == 3
        {
            block.calls_ns.iter_mut().for_each(|ns| ns.0 *= 5);
        }
    }
    let doubled = slowed(run(2, &batches, 8)?, &[16], 24_000);
    assert_says(&compare(&base, &doubled, "--threshold 15")?.exits(1).stdout, "1 of 530 cells");
    compare(&run(2, &batches, 8)?, &base, "--threshold 15")?.exits(0);
    Ok(())
}

#[test]
fn a_drift_keeps_failing_until_it_is_accepted() -> Tested {
    let sandbox = Sandbox::new()?;
    // Each night adds 4% to 20,250 ns.
    let night = |day: u32| -> Tested<Option<i32>> {
        let more = 20_250.0 * (1.04f64.powi(day as i32 - 1) - 1.0);
        let record = slowed(run(day, &BATCHES, 8)?, &[1], more as u64);
        sandbox.store(&day.to_string(), &record)?;
        let flags = "--accepted accepted.json --threshold 15";
        Ok(sandbox.bench(&format!("compare . results/box/{day}.jsonl {flags}"))?.code)
    };
    sandbox.write("accepted.json", include_str!("../fixtures/accepted-v1.json"))?;
    let codes: Vec<_> = (1..=7).map(night).collect::<Tested<_>>()?;
    assert_eq!(codes, [2, 0, 0, 0, 1, 1, 1].map(Some));
    let accepted = sandbox.bench("accept .")?.exits(0).stdout;
    assert!(accepted.contains("7.jsonl") && !accepted.contains("6.jsonl"), "{accepted}");
    assert_says(&sandbox.read("accepted.json")?, "\"shelf\": \"2026-03-01T02:00:00");
    assert_eq!([night(8)?, night(11)?], [Some(0), Some(1)]);

    sandbox.bench("accept . --machine bx")?.refuses(&["they have box"]);
    let newer = sandbox.read("accepted.json")?.replace("\"version\": 1", "\"version\": 2");
    sandbox.write("accepted.json", &newer)?;
    sandbox.bench("accept .")?.refuses(&["it is overtake-accepted 2"]);
    assert_eq!(sandbox.read("accepted.json")?, newer);
    Ok(())
}

#[test]
fn a_whole_run_is_a_better_base_than_a_newer_gates() -> Tested {
    let sandbox = Sandbox::new()?;
    let mut gate = run(2, &BATCHES, 6)?;
    gate.header.pair = Some(Pair { id: "x".to_owned() });
    sandbox.store("whole", &run(1, &BATCHES, 8)?)?;
    sandbox.store("gate", &gate)?;
    sandbox.write("tonight", text(&run(3, &BATCHES, 8)?)?)?;
    assert_says(&sandbox.bench("compare . tonight")?.exits(0).stdout, "in runs day-1 and day-3");
    Ok(())
}

#[test]
fn a_side_may_be_a_commit_and_is_then_its_newest_run() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.git("init --quiet")?;
    sandbox.git("commit --quiet --allow-empty -m first")?;
    let at_head = |day, more| -> Tested<Record> {
        let mut record = slowed(run(day, &BATCHES, 6)?, &[1], more);
        record.header.commit = sandbox.git("rev-parse --short=12 HEAD")?;
        Ok(record)
    };
    sandbox.store("old", &run(1, &BATCHES, 6)?)?;
    sandbox.store("z", &at_head(2, 9000)?)?;
    sandbox.bench("compare 01abcd HEAD")?.exits(1);
    sandbox.store("y", &at_head(3, 0)?)?;
    let mut changed = at_head(4, 9000)?;
    changed.header.commit += "-dirty";
    sandbox.store("x", &changed)?;
    assert_says(&sandbox.bench("compare 01abcd HEAD")?.exits(0).stdout, "in runs day-1 and day-3");
    sandbox.bench("compare HEAD HEAD-dirty")?.exits(1);
    sandbox.bench("compare HEAD nowhere")?.refuses(&["nowhere is no file or folder"]);
    Ok(())
}
