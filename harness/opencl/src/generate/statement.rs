//! The steps of an expression as the body of a function, for one cell or for four neighbouring ones.

use overtake_array::DType;

use super::functions::type_name;

/// Follows the name of each step that a statement reads. For four cells it picks one of them.
pub(super) const NTH: &str = "[nth]";

pub(super) struct Statement {
    pub dtype: DType,
    pub value: String,
    /// The same for four cells, if it is a load of an aligned vector.
    pub load_of_four: Option<String>,
    /// For a reduction along the row: which pass ends here, and the step that it takes.
    pub ends_pass: Option<(usize, usize)>,
}

pub(super) fn for_one(statements: &[Statement]) -> String {
    let define = |name: &str, Statement { dtype, value, .. }: &Statement| {
        format!("const {} {name} = {};", type_name(*dtype), value.replace(NTH, ""))
    };
    body(statements, define, |step| format!("v{step}"))
}

pub(super) fn for_four(statements: &[Statement]) -> String {
    let define = |name: &str, statement: &Statement| match &statement.load_of_four {
        Some(load) => format!("FOUR_LOADED({name}, {load})"),
        None => format!("FOUR({}, {name}, {})", type_name(statement.dtype), statement.value),
    };
    body(statements, define, |step| format!("AS_FOUR(v{step})"))
}

fn body(
    statements: &[Statement],
    define: impl Fn(&str, &Statement) -> String,
    result: fn(usize) -> String,
) -> String {
    let mut text = String::new();
    for (step, statement) in statements.iter().enumerate() {
        if let Some((pass, taken)) = statement.ends_pass {
            text += &format!("    if (pass == {pass}) return {};\n", result(taken));
        }
        text += &format!("    {}\n", define(&format!("v{step}"), statement));
    }
    text + &format!("    return {};\n", result(statements.len() - 1))
}
