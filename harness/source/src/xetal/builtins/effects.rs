//! Text, files, printing, chance and the clock. Only the host has these.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::xetal::arrays::{Array, Cell, Known, Operations, Type, layout, real};
use crate::xetal::fault::{Kind, Tried, error, require};
use crate::xetal::interpret::{Interpreter, Value};
use crate::xetal::limits::DATA_BYTES;
use crate::xetal::sources::read_text;

/// Writing a number costs about as much as this many additions.
const FORMAT_COST: usize = 256;

fn string(operations: &mut Operations, of: &Array) -> Tried<String> {
    require!(of.kind == Type::Char, "it takes a string, not {of}");
    let codes = of.on_host()?.read(&mut operations.budget)?;
    Ok(codes.iter().filter_map(|&code| char::from_u32(code as u32)).collect())
}

pub(super) fn format(operations: &mut Operations, of: &Array) -> Tried<Array> {
    of.on_host()?;
    operations.budget.visit(FORMAT_COST * of.count())?;
    Ok(Array::text(&layout(of, real)?))
}

pub(super) fn numbers(operations: &mut Operations, of: &Array) -> Tried<Array> {
    let text = string(operations, of)?;
    let words = text
        .lines()
        .zip(1..)
        .flat_map(|(line, nth)| line.split_whitespace().map(move |w| (w, nth)));
    let each = words.map(|(word, line)| match word.parse::<f64>() {
        Ok(x) if x.is_finite() => Ok(x.to_bits()),
        _ => error(format!("{:?} on line {line} of the text is no number", format!("{word:.40}"))),
    });
    Ok(Array::vector(Type::Float, each.collect::<Tried<_>>()?))
}

/// X_eTaL reads from the current folder. A file that is not there may be beside the program.
pub(super) fn read(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let named = PathBuf::from(string(me.operations, given[0].array()?)?);
    let beside = me.world.sources.folder(me.operations.origin().place.file).join(&named);
    let path = if !named.exists() && beside.exists() { beside } else { named };
    let text = read_text(&path, DATA_BYTES);
    let text =
        text.map_err(|problem| Kind::Error.because(format!("{}: {problem}", path.display())))?;
    me.operations.budget.hold(&[text.len()])?;
    Ok(Array::text(&text).into())
}

fn within_function<T>() -> Tried<T> {
    error("an effect is outside the subset of a measured function; do it at the top level")
}

pub(super) fn print(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    me.require_single()?;
    if me.random.is_none() {
        return within_function();
    }
    let origin = *me.operations.origin();
    me.printed.push((origin.caller.unwrap_or(origin.place), given[0].clone()));
    Ok(given[0].clone())
}

/// The seed is fixed, so that every run measures the same program.
pub(super) fn roll(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    me.require_single()?;
    let (Some(random), sides) = (&mut me.random, given[0].array()?) else {
        return within_function();
    };
    let each = me.operations.counts(sides, "a die's sides")?.into_iter().map(|sides| {
        require!(sides > 0, "a die cannot have {sides} sides");
        Ok(random.below(sides as usize) as Cell + 1)
    });
    Ok(Array::new(Type::Int, Known::new(&sides.shape, each.collect::<Tried<_>>()?)).into())
}

pub(super) fn signal(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let code = string(me.operations, given[0].array()?)?;
    error(format!("{code}: {}", string(me.operations, given[1].array()?)?))
}

pub(super) fn panic(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    error(string(me.operations, given[0].array()?)?)
}

/// Seconds since a Float moment, for the built-in Clock library. 0 is the start of 1970. The host
/// subtracts, since an f32 cannot tell two moments apart.
pub(super) fn seconds(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    me.require_single()?;
    if me.random.is_none() {
        return within_function();
    }
    me.world.has_read_clock.set(true);
    let moment = given[0].array()?.on_host()?.uniform().map_or(0.0, f64::from_bits);
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() - moment;
    Ok(Array::single(Type::Float, seconds.to_bits()).into())
}

/// The names that stand for values.
pub(in crate::xetal) fn system_value(name: &str) -> Option<Array> {
    let characters = |codes: std::ops::RangeInclusive<u8>| {
        Array::vector(Type::Char, codes.map(Cell::from).collect())
    };
    match name {
        "[]A" => Some(characters(b'A'..=b'Z')),
        "[]D" => Some(characters(b'0'..=b'9')),
        "[]AV" => Some(characters(0..=127)),
        "[]IO" => Some(Array::single(Type::Int, 1)),
        _ => None,
    }
}

pub(super) fn codes(_: &mut Operations, of: &Array) -> Tried<Array> {
    require!(of.kind == Type::Char, "it takes characters, not {of}");
    Ok(Array::new(Type::Int, of.on_host()?.clone()))
}

pub(super) fn characters(operations: &mut Operations, of: &Array) -> Tried<Array> {
    let codes = operations.counts(of, "a code")?;
    require!(codes.iter().all(|code| (0..128).contains(code)), "it takes codes from 0 to 127");
    Ok(Array::new(Type::Char, of.on_host()?.clone()))
}

pub(super) fn pi(_: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    require!(matches!(given[0], Value::Unit), "it takes @, not {}", given[0]);
    Ok(Array::single(Type::Float, std::f64::consts::PI.to_bits()).into())
}
