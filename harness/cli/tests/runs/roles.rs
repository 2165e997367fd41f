//! What an engine declares decides what its times are used for. Its name does not.

use overtake_array::EngineRole;
use overtake_measure::MissingKind;
use overtake_report::{ResultTable, export};

use crate::scripted::{Played, Script};
use crate::support::{Tested, assert_says};

/// The card takes 40 µs, and the CPU engines 4 µs, 1 µs and 0.5 µs a row. The last is a reference.
const ENGINES: [(&str, &str); 4] = [
    ("plain", "role=library fixed=0 per_row=4000"),
    ("tuned", "role=tuned fixed=0 per_row=1000"),
    ("oracle", "role=reference fixed=0 per_row=500"),
    ("card", "device=1 fixed=40000"),
];

/// Each row's `engine`, `against`, `estimate` and `host_memory`.
fn crossovers(played: &Played) -> Tested<Vec<String>> {
    let text = export::crossovers(&[&ResultTable::from(played.summary.clone())])?;
    let columns = "machine,workload,params,axis,engine,against,estimate,low,high,note,";
    assert!(text.starts_with(columns), "{text}");
    let rows = csv::Reader::from_reader(text.as_bytes()).into_records();
    rows.map(|row| Ok(row.map(|row| [4, 5, 6, 14].map(|nth| &row[nth]).join(" "))?)).collect()
}

#[test]
fn a_card_has_a_verdict_against_the_library_and_one_against_the_fastest() -> Tested {
    let played = Script::new("4..64", 6, &ENGINES).play()?;
    assert_says(&played.table, "Fake Card overtakes plain at about batch 10 (10 to 10).");
    assert_says(&played.table, "overtakes the fastest CPU engine at about batch 40 (40 to 40).");
    assert_eq!(played.sizes(), [4, 8, 12, 16, 32, 48, 64]);
    assert_eq!(crossovers(&played)?, ["card plain 10 pinned", "card fastest 40 pinned"]);
    let roles = ENGINES.map(|(name, _)| played.summary.engine(name)?.identity.role);
    let declared = [EngineRole::Library, EngineRole::Tuned, EngineRole::Reference];
    assert_eq!(roles[..3], declared.map(Some));
    assert_eq!(roles[3], Some(EngineRole::Device), "the record holds a role for every engine");
    Ok(())
}

#[test]
fn the_fastest_engine_is_chosen_at_each_size_and_may_be_a_peer() -> Tested {
    let engines = [ENGINES[1], ("peer", "fixed=30000"), ENGINES[3]];
    let played = Script::new("16,64", 6, &engines).play()?;
    assert_says(&played.table, "never overtakes the fastest CPU engine, up to batch 64.");
    assert_says(&played.table, "0.40–0.40 tuned");
    assert_says(&played.table, "0.75–0.75 peer");
    Ok(())
}

#[test]
fn a_chosen_baseline_is_the_only_rival_and_is_never_called_the_cpu() -> Tested {
    for (baseline, estimate) in [("plain", 10), ("oracle", 80)] {
        let script = Script { baseline: Some(baseline), ..Script::new("8..128", 6, &ENGINES) };
        let played = script.play()?;
        assert_says(&played.table, &format!("overtakes {baseline} at about batch {estimate} ("));
        assert_eq!(crossovers(&played)?, [format!("card {baseline} {estimate} pinned")]);
    }
    Ok(())
}

#[test]
fn each_device_engine_gets_a_table_a_verdict_and_its_own_host_memory() -> Tested {
    let engines = [ENGINES[1], ENGINES[3], ("other", "device=1 fixed=20000 memory=pageable")];
    let played = Script::new("16..64", 6, &engines).play()?;
    assert_says(&played.table, "card on Fake Card overtakes the CPU at about batch 40 (");
    assert_says(&played.table, "other on Fake Card overtakes the CPU at about batch 20 (");
    assert_eq!(played.table.matches("95% interval  winner").count(), 2, "{}", played.table);
    assert_eq!(crossovers(&played)?, ["card fastest 40 pinned", "other fastest 20 pageable"]);
    Ok(())
}

#[test]
fn a_cap_on_threads_binds_an_engine_that_ignores_it() -> Tested {
    let engines = [("blas", "threads=1,2,4,8 best_threads=8"), ("wide", "threads=8")];
    let played = Script { thread_cap: Some(2), ..Script::new("3", 1, &engines) }.play()?;
    assert_eq!(played.figures(3, "blas").threads, Some(2));
    assert_eq!(played.missing(3, "wide").kind, MissingKind::Unsupported);
    Ok(())
}
