//! Types, loads and the elementwise functions, spelled in OpenCL C.

use overtake_array::DType::{self, Int};
use overtake_array::ir::{Binary, Unary};

/// The type of a step's result.
pub(super) fn type_name(dtype: DType) -> &'static str {
    if dtype == Int { "long" } else { "real" }
}

/// The type that a buffer's pointer has.
pub(super) fn stored_name(dtype: DType) -> &'static str {
    match dtype {
        Int => "long",
        DType::Float => "float",
        DType::Double => "double",
        DType::Half => "half",
        DType::Bf16 => "ushort",
        DType::I32 => "int",
        DType::Int8 | DType::I8 => "char",
        _ => "uchar",
    }
}

pub(super) fn load(stored: DType, buffer: &str, at: &str) -> String {
    match stored {
        DType::Half => format!("vload_half({at}, {buffer})"),
        DType::Int4 | DType::Ternary => {
            format!("(field({buffer}, {}, {at}) - {})", stored.bits(), stored.offset())
        }
        DType::Bf16 => format!("as_float((uint){buffer}[{at}] << 16)"),
        _ if stored.block().is_some() => format!("{stored}_weight({buffer}, {at})"),
        _ => format!("{buffer}[{at}]"),
    }
}

pub(super) fn unary(function: Unary, result: DType, a: &str) -> String {
    let name = match (function, result) {
        (Unary::Neg, Int) => return format!("WRAPPING(0L, -, {a})"),
        (Unary::Neg, _) => "-",
        (Unary::Abs, Int) => return format!("as_long(abs({a}))"),
        (Unary::Abs, _) => "fabs",
        (Unary::Exp, _) => "exp",
        (Unary::Log, _) => "log",
        (Unary::Sqrt, _) => "sqrt",
        (Unary::Tanh, _) => "tanh",
        (Unary::Sigmoid, _) => "sigmoid",
        (Unary::Erf, _) => "erf",
        (Unary::Sin, _) => "sin",
        (Unary::Cos, _) => "cos",
        (Unary::Atan, _) => "atan",
        (Unary::Floor, _) => "floor",
        (Unary::ToHalf, _) => "nearest_half",
        (Unary::ToFloat, _) => "to_real",
        (Unary::ToInt, _) => "convert_long_sat",
    };
    format!("{name}({a})")
}

pub(super) fn binary(function: Binary, dtype: DType, a: &str, b: &str) -> String {
    let infix = |operator: &str| format!("{a} {operator} {b}");
    let call = |name: &str| format!("{name}({a}, {b})");
    let arithmetic = |operator: &str| match dtype {
        Int => format!("WRAPPING({a}, {operator}, {b})"),
        _ => infix(operator),
    };
    match (function, dtype) {
        (Binary::Add, _) => arithmetic("+"),
        (Binary::Sub, _) => arithmetic("-"),
        (Binary::Mul, _) => arithmetic("*"),
        (Binary::Div, Int) => call("floored_div"),
        (Binary::Div, _) => infix("/"),
        (Binary::Mod, _) => call("floored_mod"),
        (Binary::Max, Int) => call("max"),
        (Binary::Max, _) => call("nan_max"),
        (Binary::Min, Int) => call("min"),
        (Binary::Min, _) => call("nan_min"),
        (Binary::Less, _) => infix("<"),
        (Binary::LessEqual, _) => infix("<="),
        (Binary::Equal, _) => infix("=="),
    }
}
