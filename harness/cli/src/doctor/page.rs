//! The page that `bench doctor` prints.

use overtake_array::text;
use overtake_measure::host;
use overtake_measure::record::publishable;
use overtake_report::labelled;

pub enum Line {
    Heading(String),
    /// Any but an `Ok` one names its remedy.
    Finding(Grade, String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grade {
    Ok,
    /// Something optional is absent.
    Note,
    /// Figures could mislead.
    Warning,
    /// Figures would be missing.
    Failed,
}

pub fn page(lines: &[Line]) -> String {
    let mut page = format!("bench {} ({})\n", env!("CARGO_PKG_VERSION"), crate::COMMIT);
    for line in lines {
        page += &match line {
            Line::Heading(words) => format!("\n{}", labelled("", words)),
            Line::Finding(Grade::Ok, words) => labelled("  ok       ", words),
            Line::Finding(Grade::Note, words) => labelled("  note     ", words),
            Line::Finding(Grade::Warning, words) => labelled("  warning  ", words),
            Line::Finding(Grade::Failed, words) => labelled("  FAILED   ", words),
        };
    }
    let count = |wanted| {
        let is_wanted = |line: &&Line| matches!(line, Line::Finding(grade, _) if *grade == wanted);
        lines.iter().filter(is_wanted).count() as u64
    };
    let verdict = match (count(Grade::Failed), count(Grade::Warning)) {
        (0, 0) => "This machine can give trustworthy figures.".to_owned(),
        (0, warnings) => format!(
            "Nothing failed, but this machine's figures could mislead: it has {}.",
            text::counted(warnings, "warning")
        ),
        (failures, _) => {
            format!("{} failed, so some figures will be missing.", text::counted(failures, "check"))
        }
    };
    format!("{page}\n{verdict}\n")
}

/// Another program's words, without folders, and without this user's or this host's name.
pub fn anonymous(words: impl ToString) -> String {
    host::private_names()
        .iter()
        .fold(publishable(&words.to_string()), |text, name| without(name, &text))
}

/// Only where it is a whole word: the user "al" must not spoil "allocating".
fn without(name: &str, text: &str) -> String {
    let mut kept = String::new();
    let mut done = 0;
    for (at, _) in text.match_indices(name) {
        let end = at + name.len();
        if !text[..at].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric)
        {
            kept += &text[done..at];
            kept += "[name]";
            done = end;
        }
    }
    kept + &text[done..]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_goes_only_where_it_is_a_word() {
        let text = "al@box: allocating …al failed in local_al";
        assert_eq!(
            super::without("al", text),
            "[name]@box: allocating …[name] failed in local_[name]"
        );
    }
}
