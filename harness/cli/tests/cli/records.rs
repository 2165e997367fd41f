//! Stored records keep opening, and the figures in the docs are those of the stored records.

use overtake_measure::analysis::{Cell, Summary};
use overtake_measure::record::{Conditions, Entry, Record};
use overtake_report::View;

use crate::forged::VERSION_1;
use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says, repository};

/// `columns` is what the release that wrote `text` exported of it.
fn opens_whole(text: &str, columns: &str) -> Tested {
    let record = Record::parse(text.as_bytes())?;
    let mut lines = text.lines().map(serde_json::from_str::<serde_json::Value>);
    let header = serde_json::to_string(&record.header);
    for written in std::iter::once(header).chain(record.entries.iter().map(serde_json::to_string)) {
        let stored = lines.next().ok_or("an entry too many")??;
        assert_eq!(serde_json::from_str::<serde_json::Value>(&written?)?, stored);
    }
    assert!(lines.next().is_none());

    // Later releases may add columns.
    let csv = overtake_report::export::csv(&[&Summary::new(&record).into()])?;
    assert_eq!(csv.lines().count(), columns.lines().count());
    for (now, then) in csv.lines().zip(columns.lines()) {
        assert!(now.starts_with(then), "{now}\n{then}");
    }
    Ok(())
}

#[test]
fn a_version_1_record_opens_whole() -> Tested {
    opens_whole(VERSION_1, include_str!("../fixtures/record-v1.csv"))
}

#[test]
fn a_version_1_record_with_roles_methods_and_split_calls_opens_whole() -> Tested {
    opens_whole(
        include_str!("../fixtures/record-v1-roles.jsonl"),
        include_str!("../fixtures/record-v1-roles.csv"),
    )
}

#[test]
fn a_record_cut_anywhere_is_incomplete_and_gives_no_verdict() -> Tested {
    let header = VERSION_1.find('\n').ok_or("no header")?;
    for end in (header..VERSION_1.len() - 2).step_by(97) {
        let summary = Summary::new(&Record::parse(&VERSION_1.as_bytes()[..end])?);
        assert_says(&overtake_report::table(&summary, View::Brief), "INCOMPLETE");
        assert!(summary.findings.iter().all(|finding| finding.crossover.is_none()));
        let rival = summary.main_rival();
        let verdict = |cell: &Cell| summary.matchup(&cell.point, &cell.engine, &rival)?.verdict;
        assert_eq!(summary.cells.iter().find_map(verdict), None);
    }
    Ok(())
}

#[test]
fn a_damaged_or_newer_record_is_refused_by_name_while_the_rest_show() -> Tested {
    let sandbox = Sandbox::new()?;
    let files = [
        ("newer", VERSION_1.replacen("\"version\":1", "\"version\":2", 1)),
        ("damaged", VERSION_1.replacen("\"type\":\"point\"", "\"type\":", 1)),
        ("windows", format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))),
    ];
    files.iter().try_for_each(|(name, text)| std::fs::write(sandbox.path().join(name), text))?;
    sandbox.bench("show newer")?.refuses(&["newer: it is overtake-run version 2", "update bench"]);
    let ran = sandbox.bench("show damaged windows")?.exits(2);
    assert_says(&ran.stderr, "damaged: line 2 is damaged");
    assert_says(&ran.stdout, "Verdict: ");
    Ok(())
}

#[test]
fn load_battery_and_heat_are_warned_of() -> Tested {
    let warnings = |first: Conditions, second: Conditions| -> Tested<String> {
        let mut record = Record::parse(VERSION_1.as_bytes())?;
        record.entries = vec![Entry::Conditions(first), Entry::Conditions(second)];
        Ok(Summary::new(&record).warnings.concat())
    };
    let calm = Conditions {
        busy_cores: 0.1,
        load_average: 0.2,
        on_battery: Some(false),
        saves_power: false,
        throttle_events: Some(7),
    };
    assert_eq!(warnings(calm, calm)?, "");
    assert_says(&warnings(calm, Conditions { busy_cores: 3.0, ..calm })?, "kept 3.0 cores busy");
    assert_says(&warnings(Conditions { on_battery: Some(true), ..calm }, calm)?, "on its battery");
    assert_says(&warnings(calm, Conditions { saves_power: true, ..calm })?, "Low power mode");
    assert_says(
        &warnings(calm, Conditions { throttle_events: Some(8), ..calm })?,
        "slowed for heat",
    );
    Ok(())
}

/// A fenced block that starts with `$ bench show RECORD` holds lines of that command's output.
#[test]
fn published_figures_are_their_records() -> Tested {
    let text = std::fs::read_to_string(repository().join("README.md"))?;
    let blocks: Vec<&str> = text.split("```console\n$ bench show ").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        let mut lines = block.lines().take_while(|line| *line != "```");
        let record = Record::read(&repository().join(lines.next().ok_or("no record")?))?;
        let table = overtake_report::table(&Summary::new(&record), View::Brief);
        for line in lines.filter(|line| *line != "…") {
            assert!(table.lines().any(|shown| shown == line), "{line}\n{table}");
        }
    }
    Ok(())
}
