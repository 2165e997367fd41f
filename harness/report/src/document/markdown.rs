//! Markdown, as GitHub reads it.

use super::{Block, Cell, FRONT_MARKDOWN, Table, html};
use crate::terminal::layout::Align;
use crate::words::printable;

/// `root` leads from the page's folder to reports/, and is empty or ends in a slash.
pub(crate) fn markdown(blocks: &[Block], root: &str) -> String {
    let parts = blocks.iter().map(|block| match block {
        Block::Heading(level, text) => format!("{} {}\n", "#".repeat(*level), cell(text, root)),
        Block::Anchor(name) => format!("<a id=\"{name}\"></a>\n"),
        Block::Links(parts) => {
            let parts: Vec<String> = parts.iter().map(|part| cell(part, root)).collect();
            format!("{}\n", opening(&parts.join(" · ")))
        }
        Block::Paragraph(text) => format!("{}\n", opening(&escaped(text))),
        Block::Verdict(text) => format!("**{}**\n", escaped(text)),
        Block::List(items) => {
            items.iter().map(|item| format!("- {}\n", opening(&cell(item, root)))).collect()
        }
        Block::Table(content) => table(content, root),
        Block::Figure { name, description } => {
            format!("![{}]({root}plots/{name}.svg)\n", escaped(description))
        }
        Block::Folded(summary, blocks) => {
            let summary = html::escaped(summary);
            let inner = markdown(blocks, root);
            format!("<details>\n<summary>{summary}</summary>\n\n{inner}\n</details>\n")
        }
    });
    parts.filter(|part: &String| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn table(Table { columns, rows }: &Table, root: &str) -> String {
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let rule = columns.iter().map(|(_, align)| if *align == Align::Left { "---" } else { "--:" });
    let mut text = row(columns.iter().map(|(name, _)| cell(name, root)).collect());
    text += &row(rule.map(str::to_owned).collect());
    // GitHub would break a narrow column between a number and its unit.
    let kept = |(content, (_, align)): (&Cell, &(Cell, Align))| match align {
        Align::Left => cell(content, root),
        Align::Right => cell(content, root).replace(' ', "\u{a0}"),
    };
    text.extend(rows.iter().map(|cells| row(cells.iter().zip(columns).map(kept).collect())));
    text
}

fn cell(cell: &Cell, root: &str) -> String {
    let mut lines: Vec<String> = cell.lines.iter().map(|line| escaped(line)).collect();
    if let Some(first) = lines.first_mut().filter(|first| !first.is_empty()) {
        if let Some(link) = &cell.link {
            *first = format!("[{first}]({})", link.address(root, FRONT_MARKDOWN));
        }
        if cell.strong {
            *first = format!("**{first}**");
        }
    }
    lines.join("<br>")
}

fn escaped(text: &str) -> String {
    let text: Vec<char> = printable(text).trim().chars().collect();
    let is_word = |index: usize| text.get(index).is_some_and(|c| c.is_alphanumeric());
    let mut out = String::new();
    for (index, &c) in text.iter().enumerate() {
        match c {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            // Inside a word, as in X_eTaL, it starts nothing.
            '_' if is_word(index.wrapping_sub(1)) && is_word(index + 1) => out.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => out.extend(['\\', c]),
            // An address would become a link.
            ':' if text.get(index + 1) == Some(&'/') => out.extend(['\\', c]),
            '.' if out.ends_with("www") => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out
}

/// At the start of a line, a dash, a plus or a numbering would begin a list or a rule.
fn opening(text: &str) -> String {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let marks: &[char] = if digits.is_empty() { &['-', '+', '='] } else { &['.', ')'] };
    if rest.starts_with(marks) { format!("{digits}\\{rest}") } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_a_name_stays_text() {
        let shown = |text: &str| markdown(&[Block::Paragraph(text.to_owned())], "");
        assert_eq!(
            shown("X_eTaL _a_ <b>|[c](d)\n# e"),
            "X_eTaL \\_a\\_ &lt;b&gt;\\|\\[c\\](d) \\# e\n"
        );
        assert_eq!(shown("1. http://a www.b"), "1\\. http\\://a www\\.b\n");
        assert_eq!(shown("    - a"), "\\- a\n");
    }
}
