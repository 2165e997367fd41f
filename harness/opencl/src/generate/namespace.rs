//! Lets the sources of several stages stand in one program, though they use the same names.

/// `text`, in which `work` and every other function and type ends in `_{number}`, and after which none
/// of its macros is defined. It loses its comments, since some drivers refuse a long source.
pub(super) fn numbered(text: &str, number: usize) -> String {
    let mut own: Vec<&str> = text.lines().filter_map(declared).collect();
    own.sort_unstable();
    own.dedup();
    let renamed: String =
        own.iter().map(|name| format!("#define {name} {name}_{number}\n")).collect();
    let macros =
        text.lines().filter_map(|line| line.strip_prefix("#define ")?.split([' ', '(']).next());
    let undefined: String =
        own.into_iter().chain(macros).map(|name| format!("#undef {name}\n")).collect();
    let code: String = text.split_inclusive('\n').filter(|line| !line.starts_with("//")).collect();
    format!("{renamed}{code}\n{undefined}")
}

/// The function or type whose declaration starts or ends in the line's first column.
fn declared(line: &str) -> Option<&str> {
    let before_name = if line.starts_with("typedef ") || line.starts_with("} ") {
        line.strip_suffix(';')?
    } else {
        line.split_once('(').filter(|_| line.starts_with(char::is_lowercase))?.0
    };
    Some(before_name.rsplit_once(' ')?.1)
}
