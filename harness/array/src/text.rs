//! Numbers and names as people read them, for messages and tables in every crate.

use std::time::Duration;

/// `8192` as `8,192`.
pub fn count(n: u64) -> String {
    match n {
        0..1000 => n.to_string(),
        _ => format!("{},{:03}", count(n / 1000), n % 1000),
    }
}

/// `3 calls`, `1 call`.
pub fn counted(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(n), if n == 1 { "" } else { "s" })
}

/// Three significant digits, and never an exponent.
pub fn figure(x: f64) -> String {
    match x {
        99.95.. => count(x.round() as u64),
        9.995.. => format!("{x:.1}"),
        0.0995.. => format!("{x:.2}"),
        0.00995.. => format!("{x:.3}"),
        // A command can be a million times as slow as a call.
        1e-9..0.000995 => format!("{x:.0$}", (1.0 - x.log10().floor()) as usize),
        _ => format!("{x:.4}"),
    }
}

/// Decimal units, as links and memories are rated.
pub fn bytes(n: u64) -> String {
    match n {
        0..1000 => format!("{n} B"),
        _ => scaled(n as f64 / 1e3, &["kB", "MB", "GB", "TB", "PB"]),
    }
}

pub fn time(duration: Duration) -> String {
    match duration.as_nanos() {
        n @ 0..1000 => format!("{n} ns"),
        n => scaled(n as f64 / 1e3, &["µs", "ms", "s"]),
    }
}

fn scaled(mut x: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while x >= 999.5 && unit + 1 < units.len() {
        x /= 1e3;
        unit += 1;
    }
    format!("{} {}", figure(x), units[unit])
}

const LONGEST_SLUG: usize = 64;

/// A name as a folder's: lower-case letters and digits, with one hyphen for anything else.
pub fn slug(name: &str) -> String {
    let name = name.to_lowercase().replace("(r)", "").replace("(tm)", "");
    let words = name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty());
    let slug: String = words.collect::<Vec<_>>().join("-").chars().take(LONGEST_SLUG).collect();
    if slug.is_empty() { "machine".to_owned() } else { slug }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        assert_eq!(count(1_002_003), "1,002,003");
        assert_eq!(time(Duration::from_nanos(999_499)), "999 µs");
        assert_eq!(time(Duration::from_nanos(999_500)), "1.00 ms");
        assert_eq!(time(Duration::from_secs(4000)), "4,000 s");
        assert_eq!(bytes(14_155_776), "14.2 MB");
        assert_eq!(figure(9.996), "10.0");
        assert_eq!([figure(0.0412), figure(0.0997)], ["0.041", "0.10"]);
    }

    #[test]
    fn a_name_cannot_leave_its_folder() {
        assert_eq!(slug("Intel(R) Xeon(R) Platinum 8480+"), "intel-xeon-platinum-8480");
        assert_eq!(slug("../../x"), "x");
        assert_eq!(slug(".."), "machine");
    }
}
