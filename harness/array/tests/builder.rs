use overtake_array::DType::{Float, Int};
use overtake_array::{Builder, Program, ProgramError, SplitMix64};

#[test]
fn mistakes_are_named_with_both_sides() -> Result<(), ProgramError> {
    let mut b = Builder::new();
    let x = b.fresh("x", Float, &[2, 3])?;
    let y = b.resident("y", Float, &[4, 2])?;
    let i = b.iota(3)?;
    let cases = [
        (b.matmul(x, y), "cannot multiply [2, 3] by [4, 2]"),
        (b.add(x, y), "shapes [2, 3] and [4, 2] do not agree"),
        (b.add(x, i), "cannot combine f32 with i64"),
        (b.modulo(x, x), "Mod takes i64"),
        (b.exp(i), "Exp takes f32, not i64"),
        (b.reshape(x, &[5]), "cannot reshape [2, 3] to [5]"),
        (b.broadcast(x, &[3]), "cannot broadcast [2, 3] to [3]"),
        (b.transpose(x, &[0, 0]), "does not permute"),
        (b.slice(x, 1, 1..4, 1), "do not fit an axis of 3"),
        (b.slice(x, 1, 1..1, 1), "empty axis"),
        (b.windows(x, 1, 4, 1), "do not fit an axis of 3"),
        (b.concat(&[x, y], 0), "cannot join [2, 3] and [4, 2]"),
        (b.gather(y, x), "row ids are i64"),
        (b.sum(x, 2), "has no axis 2"),
        (b.fresh("x", Int, &[1]), "two inputs are named"),
        (b.fresh("huge", Int, &[1 << 40, 1 << 40]), "more than 2^48"),
        (b.float(1e300), "does not fit f32; use one within"),
        (b.float(f64::NAN), "does not fit f32"),
    ];
    for (result, expected) in cases {
        let message = result.expect_err(expected).to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(b.update(y, y).is_err());
    assert!(b.finish().is_err(), "there is no output");
    Ok(())
}

fn layer() -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let x = b.fresh("x", Float, &[5, 3])?;
    b.exp(x)?;
    let w = b.resident("w", Float, &[3, 2])?;
    let bias = b.resident("b", Float, &[2])?;
    let y = b.dense(x, w, bias)?;
    b.output("y", y)?;
    b.finish()
}

#[test]
fn cost_leaves_out_unused_work() -> Result<(), ProgramError> {
    let cost = layer()?.cost();
    assert_eq!(cost.operations, 2 * 5 * 3 * 2 + 5 * 2);
    assert_eq!((cost.fresh_bytes, cost.output_bytes, cost.resident_bytes), (60, 40, 32));
    Ok(())
}

#[test]
fn a_program_is_checked_again_when_read() -> Result<(), Box<dyn std::error::Error>> {
    let json = serde_json::to_string(&layer()?)?;
    assert_eq!(serde_json::from_str::<Program>(&json)?, layer()?);
    let error = serde_json::from_str::<Program>(&json.replace("[3,2]", "[4,2]"));
    assert!(error.is_err_and(|e| e.to_string().contains("cannot multiply")));
    Ok(())
}

#[test]
fn the_generator_gives_the_published_sequence() {
    let mut random = SplitMix64::new(0);
    assert_eq!(random.next_u64(), 0xe220_a839_7b1d_cdaf);
    assert_eq!(random.next_u64(), 0x6e78_9e6a_a1b9_65f4);
}

#[test]
fn a_constant_must_fit_the_precision() -> Result<(), overtake_array::ProgramError> {
    use overtake_array::Precision::{F16, F32, F64};
    let mut b = Builder::with_precision(F64);
    let large = b.float(1e300)?;
    b.output("large", large)?;
    let refusal = b.finish()?.with_precision(F32).err().map(|error| error.to_string());
    assert!(refusal.is_some_and(|words| words.starts_with("the constant 1e300 does not fit f32")));
    let mut b = Builder::with_precision(F16);
    assert!(b.float(65_504.0).is_ok() && b.float(-7e4).is_err());
    Ok(())
}
