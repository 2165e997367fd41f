//! A wrong answer gets no time.

use overtake_measure::MissingKind;

use crate::scripted::Script;
use crate::support::{Tested, assert_says};

#[test]
fn zeros_nan_stale_unwritten_and_one_wrong_last_element_all_fail() -> Tested {
    let cases = [
        ("zeros", "is 0e0, and should be"),
        ("nan-once", "next_frame[32, 5] is NaN"),
        ("stale", "and should be"),
        ("idle", "next_frame[0, 0] was never written"),
        ("last", "next_frame[32, 143] is"),
    ];
    let options = cases.map(|(fault, _)| format!("fault={fault} at=33"));
    let mut engines = vec![("blas", "")];
    engines
        .extend(cases.iter().zip(&options).map(|((fault, _), options)| (*fault, options.as_str())));
    let played = Script::new("2,33", 1, &engines).play()?;
    for (fault, expected) in cases {
        assert_eq!(played.missing(33, fault).kind, MissingKind::WrongAnswer);
        assert_says(&played.missing(33, fault).reason, expected);
        assert_eq!(played.figures(2, fault).rounds.len(), 1, "the other cell stands");
    }
    assert_eq!(played.figures(33, "blas").time.median, 1000.0);
    assert!(played.summary.has_fault());
    Ok(())
}

#[test]
fn an_engine_that_runs_alone_is_checked_on_every_row() -> Tested {
    for (fault, place) in [("last", "8190, 143"), ("nan-once", "8190, 5"), ("middle", "4095, 7")] {
        let options = format!("fault={fault} at=8191");
        let played = Script::new("8191", 1, &[("alone", &options)]).play()?;
        assert_says(&played.missing(8191, "alone").reason, &format!("next_frame[{place}]"));
    }
    Ok(())
}
