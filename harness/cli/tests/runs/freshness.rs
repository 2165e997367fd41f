//! An engine that remembers its inputs gains nothing.

use overtake_array::{Array, Point};
use overtake_measure::MissingKind;
use overtake_measure::arrays::{Destination, Inputs};

use crate::scripted::{Played, Script, batch};
use crate::support::{Tested, assert_says};

fn count(played: &Played, event: &str) -> usize {
    played.journal.iter().filter(|words| words[1] == event).count()
}

#[test]
fn no_session_sees_a_batch_twice() -> Tested {
    let played = Script::new("1", 8, &[("blas", "threads=1,2")]).play()?;
    assert!(count(&played, "call") > 8 * 60);
    assert_eq!(count(&played, "hit"), 0);
    Ok(())
}

#[test]
fn engines_get_the_same_batches_and_rounds_get_different_ones() -> Tested {
    let played = Script::new("5", 2, &[("blas", ""), ("twin", "")]).play()?;
    let batches = |engine: &str| {
        let calls = played.journal.iter().filter(|words| words[..3] == [engine, "call", "5"]);
        calls.map(|words| words[3].as_str()).collect::<Vec<_>>()
    };
    let mut all = batches("blas");
    assert_eq!(all, batches("twin"));
    let calls = all.len();
    all.sort_unstable();
    all.dedup();
    assert_eq!(all.len(), calls);
    Ok(())
}

/// A row for each number, with a one at that position.
fn inputs(ones: &[usize]) -> Tested<Inputs> {
    let workload = &overtake_workloads::all()[0];
    let point = Point::default();
    let ports = workload.program(&point)?.fresh();
    let mut rows = vec![0.0; ones.len() * 432];
    ones.iter().enumerate().for_each(|(row, at)| rows[row * 432 + at] = 1.0);
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("rows.npy");
    Destination::new(&path)?.write(&ports, &[Array::from_floats(&[ones.len(), 432], &rows)])?;
    Ok(Inputs::read(&path, workload.as_ref(), &point, false)?)
}

#[test]
fn a_files_repeats_and_reorderings_are_never_timed() -> Tested {
    // Six distinct rows; in pairs, {0, 1} three times and {2, 3}, {4, 5}.
    let rows = inputs(&[0, 1, 1, 0, 0, 1, 2, 3, 4, 5])?;
    let played = Script { inputs: Some(&rows), ..Script::new("1,2", 2, &[("blas", "")]) }.play()?;
    assert_eq!(count(&played, "hit"), 0);
    assert_eq!(played.figures(1, "blas").samples, 2 * 4, "it keeps the samples that it has");
    assert_eq!(played.missing(2, "blas").kind, MissingKind::FewInputs);
    assert_says(
        &played.table,
        "Skipped: blas at batch 2: --inputs holds 3 of the 4 distinct batches",
    );
    assert!(played.summary.figures(&batch(2), "blas").is_none());
    assert_says(&played.table, "40.0% of the rows of --inputs recur.");
    Ok(())
}

#[test]
fn a_handful_of_rows_over_and_over_is_refused() -> Tested {
    let rows = inputs(&(0..4000).map(|row| row * row % 31).collect::<Vec<_>>())?;
    let played = Script { inputs: Some(&rows), ..Script::new("8", 1, &[("blas", "")]) }.play();
    assert_says(
        &played.err().ok_or("not refused")?.to_string(),
        "only 16 of its 4,000 rows differ",
    );
    Ok(())
}
