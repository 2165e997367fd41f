//! The rendered spelling's characters, and the ASCII that each stands for.

/// Combines with the letter before it.
pub(super) const UNDERLINE: char = '\u{332}';

/// Each in ASCII, with its rendered forms.
pub(super) const SIGNS: [(&str, &str); 15] = [
    (":=", "←"),
    ("->", "→"),
    (";", "⋄◆"),
    ("(", ""),
    (")", ""),
    ("{", ""),
    ("}", ""),
    ("[", ""),
    ("]", ""),
    (",", ""),
    ("'", ""),
    ("?", ""),
    ("@", ""),
    ("~", ""),
    ("_", ""),
];

/// The functions that have no name. Longer ones come first.
pub(super) const SYMBOLS: [(&str, &str); 13] = [
    ("!=", "≠"),
    ("<=", "≤"),
    (">=", "≥"),
    ("+", ""),
    ("-", "−"),
    ("*", "×"),
    ("/", "÷"),
    ("^", ""),
    ("=", ""),
    ("<", ""),
    (">", ""),
    ("&", "∧"),
    ("|", "∨"),
];

fn lookup(c: char, rendered: &str, ascii: &str) -> Option<char> {
    rendered.chars().zip(ascii.chars()).find(|&(glyph, _)| glyph == c).map(|(_, plain)| plain)
}

/// A letter of a library's prefix. Unicode has no raised q.
pub(super) fn prefix(c: char) -> Option<char> {
    lookup(c, "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ", "abcdefghijklmnoprstuvwxyz")
}

pub(super) fn exponent(c: char) -> Option<char> {
    lookup(c, "⁰¹²³⁴⁵⁶⁷⁸⁹⁻·", "0123456789-.")
}

pub(super) fn axis(c: char) -> Option<char> {
    lookup(c, "₀₁₂₃₄₅₆₇₈₉", "0123456789")
}

/// The `l` or `r` of a lambda's unnamed argument.
pub(super) fn side(c: char) -> Option<char> {
    lookup(c, "⍺⍵ₗᵣ", "lrlr")
}
