//! The phases explain the call that the table's time is of.

use overtake_measure::Nanos;
use overtake_measure::analysis::Attribution;

use crate::scripted::Script;
use crate::support::{Tested, assert_says};

fn attribution(options: &str) -> Tested<(Attribution, String)> {
    let played = Script::new("4", 6, &[("blas", "fixed=50000"), ("card", options)]).play()?;
    let figures = played.figures(4, "card");
    assert_eq!(figures.time.median, 100_000.0, "a split call is no sample");
    Ok((figures.attribution.ok_or("the phases are unavailable")?, played.table))
}

#[test]
fn split_calls_give_the_phases_without_a_device_timer() -> Tested {
    let (found, table) = attribution("device=0 fixed=100000 split=1")?;
    assert_eq!(found.phases, [60_000, 10_000, 20_000, 10_000].map(Nanos).into());
    assert_says(&table, "the upload takes 60% of the call");
    assert_says(&table, "even a free kernel would lose, at 90.0 µs against 50.0 µs");
    Ok(())
}

#[test]
fn parts_that_miss_the_call_are_fitted_to_it_and_their_own_sum_is_kept() -> Tested {
    let (found, _) = attribution("device=1 fixed=100000 split=1.5")?;
    assert_eq!((found.phases.total(), found.overlap), (Nanos(100_000), Nanos(0)));
    assert_eq!(found.measured.map(|parts| parts.total()), Some(Nanos(150_000)));
    Ok(())
}
