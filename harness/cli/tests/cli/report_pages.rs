//! What the report's pages say: which runs they show, of which card, and in what words.

use overtake_array::{Cost, Limits, Point};
use overtake_measure::record::{Entry, Pair, Record, Setup};
use overtake_measure::{MissingCell, MissingKind, Nanos};

use crate::forged::{run, slowed, slowed_on};
use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says};

const BATCHES: [u64; 4] = [1, 16, 32, 256];
const FRONT: &str = "README.md";
const CARD: &str = "cards/box.md";
const WORKLOAD: &str = "workloads/world-model.md";

impl Sandbox {
    /// With the records stored as `results/box/0.jsonl` and so on.
    fn reporting(records: &[Record]) -> Tested<Self> {
        let sandbox = Self::new()?;
        records
            .iter()
            .zip(0..)
            .try_for_each(|(record, n)| sandbox.store(&n.to_string(), record))?;
        sandbox.bench("report")?.exits(0);
        Ok(sandbox)
    }

    fn page(&self, name: &str) -> Tested<String> {
        Ok(self.read(&format!("reports/{name}"))?.replace('\u{a0}', " "))
    }

    fn import(&self, csv: &str) -> Tested {
        self.write("in.csv", csv)?;
        self.bench("import in.csv")?.exits(0);
        self.bench("report")?.exits(0);
        Ok(())
    }
}

/// Takes `opencl`'s times away at these batches.
fn with_missing_cells(mut record: Record, batches: &[u64], kind: MissingKind) -> Record {
    let missing_cells = batches.iter().map(|&batch| Entry::Missing {
        engine: "opencl".to_owned(),
        point: Point::default().with(Point::BATCH, batch),
        missing: MissingCell { kind, reason: "the reason".to_owned() },
    });
    let end = record.entries.len() - 1;
    record.entries.splice(end..end, missing_cells);
    record
}

fn of(workload: &str, machine: &str, mut record: Record) -> Record {
    record.header.workload = workload.to_owned();
    record.header.machine = machine.to_owned();
    record
}

/// Adds a second route, whose calls take 15 µs less than `opencl`'s, and which has a cold setup of 9 s.
fn with_route(mut record: Record, name: &str) -> Record {
    record.header.engines.push(name.to_owned());
    let copies = record.entries.iter().cloned().filter_map(|entry| match entry {
        Entry::Engine(mut entry) if entry.engine == "opencl" => {
            entry.engine = name.to_owned();
            entry.identity.library = "Another API".to_owned();
            Some(Entry::Engine(entry))
        }
        Entry::Block(mut block) if block.engine == "opencl" => {
            block.engine = name.to_owned();
            block.calls_ns.iter_mut().for_each(|ns| ns.0 -= 15_000);
            Some(Entry::Block(block))
        }
        _ => None,
    });
    let [context_ns, compile_ns, bind_ns, first_call_ns] = [9_000_000_000, 0, 0, 0].map(Nanos);
    let cold = Entry::ColdSetup {
        engine: name.to_owned(),
        point: Point::default().with(Point::BATCH, 1),
        setup: Setup { context_ns, compile_ns, bind_ns, first_call_ns },
    };
    let added: Vec<_> = copies.chain([cold]).collect();
    let end = record.entries.len() - 1;
    record.entries.splice(end..end, added);
    record
}

#[test]
fn a_cards_routes_stand_side_by_side_and_the_fastest_has_the_row() -> Tested {
    let sizes = [1, 4, 8, 16, 32, 256];
    assert!(!Sandbox::reporting(&[run(1, &sizes, 6)?])?.page(CARD)?.contains("Routes"));
    let both = with_route(run(1, &sizes, 6)?, "mojo");
    let sandbox = Sandbox::reporting(&[both.clone(), of("cnn", "box", both)])?;
    for page in [FRONT, CARD] {
        let page = sandbox.page(page)?;
        let row = |start| page.lines().find(|line| line.starts_with(start)).unwrap_or_default();
        assert_says(row("| opencl |"), "| 20.3 µs |");
        assert_says(row("| opencl |"), "| about 27 ");
        assert_says(row("| mojo |"), "| Another API | 5.30 µs |");
        assert_says(row("| mojo |"), "| 9.00 s | about 7 ");
        assert_says(
            &page,
            "These are for world-model, all from one run. Its smallest call is at batch 1.",
        );
    }
    let page = sandbox.page(CARD)?;
    assert_says(&page, "| workload | by | opencl | mojo |");
    assert_says(&page, "| [cnn, mojo](");
    assert_eq!(page.matches("| [cnn").count(), 2, "{page}");
    Ok(())
}

#[test]
fn a_route_that_overtakes_has_the_row_before_one_that_is_faster_at_most_sizes() -> Tested {
    let both = with_route(run(1, &[1, 2, 3, 4, 256], 6)?, "mojo");
    let record = slowed_on("mojo", both, &[256], 1_000_000);
    let page = Sandbox::reporting(&[record])?.page(CARD)?;
    assert_says(&page, "| 9.00 s | never, up to 256 |");
    assert_says(&page, "| [world-model](");
    assert!(!page.contains("[world-model, mojo]"), "{page}");
    Ok(())
}

#[test]
fn each_level_has_its_part_of_a_run() -> Tested {
    let sandbox = Sandbox::reporting(&[run(1, &BATCHES, 6)?])?;
    for page in [FRONT, CARD] {
        assert_says(&sandbox.page(page)?, "plots/box-overtake.svg");
        assert_says(&sandbox.page(page)?, "plots/box-rule.svg");
        assert_says(&sandbox.page(page)?, "There is no rule yet");
    }
    assert!(!sandbox.page(FRONT)?.contains("Across cards"));
    assert_says(&sandbox.page(CARD)?, "| batch | about 27 (26 to 27) | 3.05× at 256 | launching, ");
    assert_says(&sandbox.page("plots/box-overtake.svg")?, "3.05× at 256");
    let page = sandbox.page(WORKLOAD)?;
    assert_says(&page, "**Verdict: Test Card overtakes the CPU at about batch 27 (26 to 27).**");
    assert_says(
        &page,
        "| 256 | 7.70 ms | 257 µs | 84.2 µs | **3.05× (3.05–3.05)** | 91.4× (91.4–91.4) | opencl | 3.04 M |",
    );
    assert_says(&page, "| 256 | 64.0 µs | 5.00 µs | 1.00 µs | 30.0 µs | 100 µs |");
    Ok(())
}

/// An item is 4,000 operations and 1,000 bytes. The CPU does 4 GFLOP/s, and the link 4 GB/s, which binds
/// the batches above 4.
fn with_limits(mut record: Record) -> Record {
    let mut limits = Limits::default();
    limits.launch_ns = Some(1000.0);
    limits.upload_rate = Some(4e9);
    limits.arithmetic_rate = Some(1e15);
    for entry in &mut record.entries {
        match entry {
            Entry::Point { point, cost, .. } => {
                *cost = Cost::default();
                cost.operations = 4000 * point.batch();
                cost.fresh_bytes = 1000 * point.batch();
            }
            Entry::Engine(engine) => engine.identity.device.iter_mut().for_each(|device| {
                device.limits = Some(limits);
                device.unified_memory = false;
            }),
            _ => {}
        }
    }
    record
}

#[test]
fn there_is_no_rule_without_calls_that_the_launch_and_the_link_bind() -> Tested {
    for sizes in [[1, 2], [32, 256]] {
        let page = Sandbox::reporting(&[with_limits(run(1, &sizes, 6)?)])?.page(FRONT)?;
        assert_says(&page, "There is no rule yet");
    }
    Ok(())
}

/// The rule needs 1 operation per byte, and with 4 it is 20.3 µs / (1 - 1/4), or batch 27.
#[test]
fn the_rule_follows_from_the_limits_and_counts_its_misses() -> Tested {
    let record = with_limits(slowed(run(1, &[1, 16, 32, 256, 512], 6)?, &[512], 1_000_000));
    let page = Sandbox::reporting(&[record])?.page(FRONT)?;
    assert_says(
        &page,
        "Test Card wins when a call takes the CPU more than 20.3 µs and does more than 1.00 ",
    );
    assert_says(&page, "that is right for 4 of its 5 cells with a winner.");
    Ok(())
}

#[test]
fn the_run_that_measured_the_most_is_shown() -> Tested {
    let wide = [1, 4, 16, 64, 256, 1024];
    let mut cut = run(2, &[1, 4096], 6)?;
    cut.entries.pop();
    let mut gate = run(2, &[1, 4096], 6)?;
    gate.header.pair = Some(Pair { id: "x".to_owned() });
    let later_runs = [
        (run(2, &[1, 2, 3, 4, 5, 6, 7, 8], 6)?, 0),
        (run(2, &[1, 1024], 6)?, 0),
        (run(2, &[4096], 6)?, 0),
        (run(2, &[1, 4096], 3)?, 0),
        (with_missing_cells(run(2, &wide, 6)?, &wide[1..], MissingKind::OverBudget), 0),
        (cut, 0),
        (gate, 0),
        (run(2, &wide, 6)?, 1),
        (run(2, &[1, 64, 4096], 6)?, 1),
        (with_missing_cells(run(2, &wide, 6)?, &[1024], MissingKind::OverBudget), 1),
    ];
    for (later, shown) in later_runs {
        let page = Sandbox::reporting(&[run(1, &wide, 6)?, later])?.page(WORKLOAD)?;
        assert_eq!(page.matches("Record: ").count(), 1, "{page}");
        assert_says(&page, &format!("Record: results/box/{shown}.jsonl"));
    }
    Ok(())
}

#[test]
fn the_other_runs_are_history() -> Tested {
    let slower = slowed(run(3, &BATCHES, 6)?, &[256], 16_000);
    let sandbox = Sandbox::reporting(&[slower, run(2, &BATCHES, 6)?, run(4, &[1, 256], 6)?])?;
    let page = sandbox.page(WORKLOAD)?;
    let (_, history) =
        page.split_once("History of world-model at batch 256").ok_or("no history")?;
    let rows = history.lines().filter_map(|line| line.strip_prefix("| 2026-01-"));
    let figures = |row: &str| {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        format!("{} {:.4} {}", cells[0], cells[2], cells[3])
    };
    assert_eq!(
        rows.map(figures).collect::<Vec<_>>(),
        ["02 84.2 ", "03 100  **+19.0%**", "04 84.2 **-16.0%**"]
    );
    assert_says(&sandbox.page("plots/box-world-model-pinned-history.svg")?, "03abcde");
    Ok(())
}

#[test]
fn a_failure_is_on_every_level_until_a_later_run_clears_it() -> Tested {
    let mut records = vec![
        run(1, &BATCHES, 6)?,
        with_missing_cells(run(2, &[2, 3], 6)?, &[2, 3], MissingKind::WrongAnswer),
        run(3, &[2], 6)?,
    ];
    let sandbox = Sandbox::reporting(&records)?;
    for page in [FRONT, CARD, WORKLOAD] {
        assert_says(&sandbox.page(page)?, "opencl gave wrong answers on world-model at batch 3: ");
        assert_says(
            &sandbox.page(page)?,
            "results/box/1.jsonl. The times shown are from another run.",
        );
    }
    assert_says(&sandbox.page("plots/box-overtake.svg")?, "wrong answers");
    for clearing in [&[3][..], &BATCHES] {
        records.truncate(3);
        records.push(run(4, clearing, 6)?);
        assert!(!Sandbox::reporting(&records)?.page(CARD)?.contains("wrong"));
    }
    Ok(())
}

#[test]
fn one_card_in_two_hosts_is_two_machines() -> Tested {
    let mut moved = slowed(run(2, &BATCHES, 6)?, &BATCHES, 1_000_000);
    moved.header.host.cpu = "Newer".to_owned();
    let mut first = run(1, &BATCHES, 6)?;
    first.header.host.cpu = "Older".to_owned();
    let mut alone = of("cnn", "box", run(3, &BATCHES, 6)?);
    alone.header.host = first.header.host.clone();
    let sandbox = Sandbox::reporting(&[first, moved, alone])?;
    let older = sandbox.page(CARD)?;
    assert!(older.starts_with("# Test Card, beside Older") && !older.contains("Newer"), "{older}");
    assert_says(&older, "about 27");
    assert_says(&sandbox.page("cards/box-newer.md")?, "never, up to 256");

    let front = sandbox.page(FRONT)?;
    let (_, across) = front.split_once("## Across cards").ok_or("no comparison")?;
    let (across, _) = across.split_once("## Workloads").ok_or("no workloads")?;
    assert_says(across, "| batch | 27 | never |");
    assert!(!across.contains("cnn"), "{across}");
    assert_says(
        &sandbox.page(WORKLOAD)?,
        "| 2026-01-01 | 0.049× | 0.67× | **1.14×** | **3.05×** |",
    );
    assert!(!sandbox.page("workloads/cnn.md")?.contains("Speed-up of"));

    for (gigabytes, title) in [(33, "# Test Card"), (64, "# Test Card, with 32.0 GB")] {
        let mut records = [run(1, &BATCHES, 6)?, run(2, &BATCHES, 6)?];
        records[0].header.host.memory_bytes = 32_000_000_000;
        records[1].header.host.memory_bytes = gigabytes * 1_000_000_000;
        let page = Sandbox::reporting(&records)?.page(CARD)?;
        assert_eq!(page.lines().next(), Some(title));
    }
    Ok(())
}

#[test]
fn a_cards_page_stays_short_and_in_order() -> Tested {
    let mut records = Vec::new();
    for name in (0..120)
        .map(|n| format!("own-{n}"))
        .chain(["sum", "gpt", "cnn", "world-model"].map(String::from))
    {
        records.push(of(&name, "box", run(1, &[1], 6)?));
    }
    let page = Sandbox::reporting(&records)?.page(CARD)?;
    assert!(page.lines().count() < 150);
    assert_says(&page, "The workloads' pages have 34 more series.");
    let order =
        ["Main workloads", "[world-model]", "[gpt]", "Inference", "[cnn]", "[sum]", "[own-0]"];
    let places: Option<Vec<usize>> = order.iter().map(|text| page.find(text)).collect();
    assert!(places.is_some_and(|places| places.is_sorted()), "{page}");
    Ok(())
}

#[test]
fn an_import_for_a_measured_card_is_a_marked_column() -> Tested {
    for names in ["box,", "box,Card", "elsewhere,Test Card"] {
        let sandbox = Sandbox::reporting(&[run(1, &BATCHES, 6)?])?;
        sandbox.import(&format!(
            "machine,device,workload,batch,engine,median_ms,started,source\n\
             {names},world-model,16,xetal,7,2026-02-03,a blog\n\
             {names},world-model,99,xetal,9,2026-02-03,a blog\n"
        ))?;
        assert_eq!(std::fs::read_dir(sandbox.path().join("reports/cards"))?.count(), 2);
        let card = sandbox.page(CARD)?;
        assert!(card.starts_with("# Test Card\n"));
        assert_says(&card, "| published by a blog, not measured here |");
        assert_says(&card, "| xetal: 9.00 ms at 99<br>2026-02-03 |");
        let page = sandbox.page(WORKLOAD)?;
        assert_says(&page, "| xetal<br>published by a blog, not measured here<br>2026-02-03 |");
        assert!(
            page.lines()
                .any(|row| row.starts_with("| 16 | 481 µs") && row.ends_with("| 7.00 ms |"))
        );
        assert_says(&page, "| 99 | 9.00 ms |");
    }
    let sandbox = Sandbox::reporting(&[run(1, &BATCHES, 6)?])?;
    sandbox.import(
        "machine,device,workload,batch,engine,median_ms\nbox,Test Card Ti,world-model,1,opencl,1",
    )?;
    assert!(!sandbox.page(CARD)?.contains("published"));
    Ok(())
}

#[test]
fn a_sources_newest_table_is_shown_with_the_others_as_its_history() -> Tested {
    let table = |date: &str, batches: &[u32], opencl: u32| {
        let rows = batches.iter().map(|batch| {
            format!("m,world-model,{batch},blas,1,{date},them\nm,world-model,{batch},opencl,{opencl},{date},them\n")
        });
        format!(
            "machine,workload,batch,engine,median_ms,started,source\n{}",
            rows.collect::<String>()
        )
    };
    let sandbox = Sandbox::new()?;
    sandbox.import(&table("2020-03-01", &[1, 8], 2))?;
    sandbox.import(&table("2020-02-01", &[1, 8, 64], 4))?;
    sandbox.import(&table("", &[1, 8, 64], 5))?;
    let front = sandbox.page(FRONT)?;
    assert_says(&front, "0.50× at 8 | published by them, not measured here | 2020-03-01 |");
    assert!(!front.contains("at 64"));
    let page = sandbox.page(WORKLOAD)?;
    let (_, history) = page.split_once("History: other tables by them").ok_or("no history")?;
    ["2020-02-01", "0.25×", "undated, imported 20", "0.20×"]
        .iter()
        .for_each(|text| assert_says(history, text));
    Ok(())
}

#[test]
fn a_setup_that_is_no_longer_than_the_cpus_needs_no_calls() -> Tested {
    let mut record = run(1, &BATCHES, 6)?;
    for entry in &mut record.entries {
        if let Entry::Block(block) = entry
            && block.engine == "blas"
        {
            block.setup.bind_ns = Nanos(9_000_000_000);
        }
    }
    let sandbox = Sandbox::reporting(&[record])?;
    assert_says(&sandbox.page(CARD)?, "| none needed |");
    let page = sandbox.page(WORKLOAD)?;
    assert_says(&page, "Setup is repaid at once at batch 32 and at once at batch 256.");
    assert!(!page.contains("0 calls"));
    Ok(())
}
