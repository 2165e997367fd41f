use overtake_array::DType::{Float, Int};
use overtake_array::{Array, Builder, Precision, Program, ProgramError, Value};

use super::Checker;
use crate::MissingKind;

type Built = Result<Value, ProgramError>;

fn program(shape: &[usize], body: impl Fn(&mut Builder, Value) -> Built) -> Program {
    let build = || {
        let mut b = Builder::new();
        let x = b.fresh("x", Float, shape)?;
        let y = body(&mut b, x)?;
        b.output("y", y)?;
        b.finish()
    };
    build().expect("a valid program")
}

/// Whether trials of rounding were needed, or why the answer failed.
fn judge(program: &Program, x: &[f32], y: &Array) -> Result<bool, MissingKind> {
    let checked = Checker::new(program, Vec::new())
        .judge(&[(vec![bytemuck::cast_slice(x)], vec![y.bytes()])]);
    checked.map(|checked| checked.widened > 0).map_err(|missing| missing.kind)
}

fn floats(values: &[f32]) -> Array {
    Array::from_floats(&[values.len()], values)
}

const WRONG: Result<bool, MissingKind> = Err(MissingKind::WrongAnswer);

const UNVERIFIABLE: Result<bool, MissingKind> = Err(MissingKind::Unverifiable);

#[test]
fn each_element_is_judged_on_its_own_scale() {
    let thirds = program(&[2], |b, x| b.scale(x, 0.3));
    for (small, large) in [(1e-20, 1.0), (1.0, 1.0), (1.0, -1e9), (1e20, 1e30)] {
        let with = |factor: f32| {
            judge(&thirds, &[small, large], &floats(&[0.3 * small * factor, 0.3 * large]))
        };
        assert_eq!(
            [1.0 + 1e-6, 1.0 + 1e-5, 0.0, f32::NAN].map(with),
            [Ok(false), WRONG, WRONG, WRONG]
        );
    }
}

#[test]
fn an_integer_may_differ_only_where_rounding_decides_it() {
    let above = program(&[2], |b, x| {
        let scaled = b.scale(x, 3.0)?;
        let one = b.float(1.0)?;
        let mask = b.less(one, scaled)?;
        b.to_int(mask)
    });
    // The first is a little above a third, and three of it round to 1.
    let with = |y: [i64; 2]| judge(&above, &[1.0 / 3.0, 0.3334], &Array::from_ints(&[2], &y));
    assert_eq!([with([1, 1]), with([0, 1])], [Ok(false), Ok(true)]);
    assert_eq!([with([1, 0]), with([2, 1])], [WRONG, WRONG]);
}

#[test]
fn integers_match_exactly() {
    let whole = program(&[1], |b, x| b.to_int(x));
    assert_eq!(whole.outputs()[0].dtype, Int);
    let with = |n: i64| judge(&whole, &[2f32.powi(60)], &Array::from_ints(&[1], &[n]));
    assert_eq!([with(1 << 60), with((1 << 60) + 1)], [Ok(false), WRONG]);
}

#[test]
fn an_argmax_may_take_a_near_tie_and_nothing_else() {
    let best = program(&[1, 3], |b, x| b.argmax(x, 1));
    let with = |at: i64| judge(&best, &[0.999_999, 0.999, 1.0], &Array::from_ints(&[1], &[at]));
    assert_eq!([2, 0, 1, 3, -1].map(with), [Ok(false), Ok(false), WRONG, WRONG, WRONG]);
}

#[test]
fn trials_allow_what_f32_cannot_avoid_and_no_more() {
    let total = program(&[3], |b, x| b.sum(x, 0));
    let x = [1000.0, 0.1, -1000.0];
    let in_f32: f32 = x.iter().sum();
    assert_eq!(judge(&total, &x, &floats(&[in_f32])), Ok(true));
    assert_eq!(judge(&total, &x, &floats(&[0.1005])), WRONG);
    // Here f32 loses the answer altogether, which no rule excuses.
    assert_eq!(judge(&total, &[1e9, 0.1, -1e9], &floats(&[0.0])), UNVERIFIABLE);
    assert_eq!(
        judge(&total, &[3e38, 3e38, -3e38], &floats(&[f32::INFINITY])),
        Err(MissingKind::Refused)
    );
}

#[test]
fn the_format_is_blamed_only_for_an_error_that_rounding_can_make() {
    let total = program(&[3], |b, x| b.sum(x, 0));
    let reason = |x: [f32; 3], y: f32| {
        let x = bytemuck::cast_slice(&x);
        let y = floats(&[y]);
        Checker::new(&total, Vec::new())
            .judge(&[(vec![x], vec![y.bytes()])])
            .err()
            .map(|missing| missing.reason)
    };
    let lost = "cannot be checked in f32: y[0] is 0e0, and should be 5e-1, and rounding alone can move it so far";
    assert_eq!(reason([1e9, 0.5, -1e9], 0.0).as_deref(), Some(lost));
    assert_eq!(reason([1e9, 0.5, -1e9], 1e4).as_deref(), Some("y[0] is 1e4, and should be 5e-1"));
    assert_eq!(reason([1.0, 0.5, -1.0], 0.0).as_deref(), Some("y[0] is 0e0, and should be 5e-1"));
}

#[test]
fn nan_is_refused_only_where_it_is_the_right_answer() {
    let root = program(&[2], |b, x| b.sqrt(x));
    assert_eq!(judge(&root, &[4.0, -1.0], &floats(&[2.0, f32::NAN])), Err(MissingKind::Refused));
    let guarded = program(&[2], |b, x| {
        let zero = b.float(0.0)?;
        let root = b.sqrt(x)?;
        let negative = b.less(x, zero)?;
        b.select(negative, zero, root)
    });
    assert_eq!(judge(&guarded, &[4.0, -1.0], &floats(&[2.1, 0.0])), WRONG);
}

#[test]
fn a_nan_is_traced_to_the_operation_that_made_it() {
    let hidden = program(&[2], |b, x| {
        let zero = b.float(0.0)?;
        let logarithm = b.log(x)?;
        b.max(logarithm, zero)
    });
    let x = floats(&[2.0, -1.0]);
    let y = floats(&[2f32.ln(), 0.0]);
    let missing =
        Checker::new(&hidden, Vec::new()).judge(&[(vec![x.bytes()], vec![y.bytes()])]).err();
    let is_named = |reason: &str| reason.contains("NaN in Log") && reason.contains("--range");
    assert!(
        missing.is_some_and(
            |missing| missing.kind == MissingKind::Refused && is_named(&missing.reason)
        )
    );
}

#[test]
fn any_row_of_any_call_is_named_by_its_place() {
    let flat = program(&[4, 2], |b, x| b.reshape(x, &[8]));
    let right = floats(&[1.0; 8]);
    let mut wrong = floats(&[1.0; 8]);
    wrong.floats_mut()[5] = 2.0;
    for spoiled in 0..3 {
        let output = |call| if call == spoiled { wrong.bytes() } else { right.bytes() };
        let calls = [0, 1, 2].map(|call| (vec![right.bytes()], vec![output(call)]));
        let missing = Checker::new(&flat, Vec::new()).judge(&calls).err();
        assert!(missing.is_some_and(|missing| missing.reason.starts_with("y[5] is 2e0")));
    }
}

#[test]
fn top_ids_may_swap_near_ties_but_not_repeat_or_stray() {
    let best = program(&[1, 4], |b, x| Ok(b.top_k(x, 3)?.0));
    let with =
        |ids: [i64; 3]| judge(&best, &[0.999_999, 0.5, 1.0, 0.1], &Array::from_ints(&[3], &ids));
    assert_eq!([[2, 0, 1], [0, 2, 1]].map(with), [Ok(false); 2]);
    assert_eq!([[2, 2, 1], [2, 1, 0], [2, 0, 3], [2, 0, 4], [-1, 0, 1]].map(with), [WRONG; 5]);
}

#[test]
fn one_rows_cancellation_excuses_no_other_row() {
    let totals = program(&[2, 3], |b, x| b.sum(x, 1));
    let x = [1000.0, 0.1, -1000.0, 0.05, 0.05, 0.0];
    let in_f32: f32 = x[..3].iter().sum();
    assert_eq!(judge(&totals, &x, &floats(&[in_f32, 0.1])), Ok(true));
    assert_eq!(judge(&totals, &x, &floats(&[in_f32, in_f32])), WRONG);
}

#[test]
fn long_rows_are_checked_a_few_at_a_time() {
    const LONG: usize = 5 << 20;
    let spread = |rows| {
        program(&[rows, 1], |b, x| {
            let wide = b.broadcast(x, &[rows, LONG])?;
            b.largest(wide, 1)
        })
    };
    assert_eq!(Checker::working_bytes(&spread(1000)), Checker::working_bytes(&spread(3)));
    let with = |first: f32| judge(&spread(3), &[0.0, 0.0, 1.0], &floats(&[first, 0.0, 1.0]));
    assert_eq!([with(0.0), with(1e-9)], [Ok(false), WRONG]);
}

#[test]
fn each_precision_has_its_own_tolerance() -> Result<(), ProgramError> {
    for (precision, tolerance) in [(Precision::F16, 2e-3), (Precision::F64, 2e-15)] {
        let negation = program(&[2], |b, x| b.neg(x)).with_precision(precision)?;
        let stored = |numbers: [f64; 2]| {
            let mut bytes = vec![0; precision.stored().bytes(2)];
            (0..2).for_each(|at| precision.stored().write(&mut bytes, at, numbers[at]));
            bytes
        };
        let passes = |first: f64| {
            let x = stored([-1.0, -1.0]);
            let y = stored([1.0 + first, 1.0]);
            Checker::new(&negation, Vec::new()).judge(&[(vec![&x], vec![&y])]).is_ok()
        };
        assert_eq!([tolerance, 2.0 * tolerance, f64::NAN].map(passes), [true, false, false]);
    }
    Ok(())
}

#[test]
fn a_choice_may_fall_the_other_way_only_at_a_near_tie() {
    let choice = program(&[1], |b, x| {
        let third = b.scale(x, 1.0 / 3.0)?;
        let limit = b.float(1.0 + 1e-9)?;
        b.less(third, limit)
    });
    assert_eq!(judge(&choice, &[3.0], &floats(&[0.0])), Ok(true));
    assert_eq!(judge(&choice, &[3.0], &floats(&[0.5])), WRONG);
    assert_eq!(judge(&choice, &[2.9999], &floats(&[0.0])), WRONG);
}
