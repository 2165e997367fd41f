//! Numbers as text, a row to a line, as X_eTaL prints and reads them and as `numpy.savetxt` writes them.

use std::io::{self, Write};

use overtake_array::{Array, DType};

use crate::Stored;
use crate::number::{Encoding, Kind};
use crate::source::Source;
use crate::stored::Order;

/// Commas and brackets part numbers as spaces do, and `#` starts a comment.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_gap = |c: char| c.is_whitespace() || ",[]()\u{feff}".contains(c);
    line.split('#').next().unwrap_or_default().split(is_gap).filter(|word| !word.is_empty())
}

/// The text of the first so many numbers, and the rest.
pub fn split_text(text: &str, count: usize) -> (&str, &str) {
    let next = text.lines().flat_map(words).nth(count);
    text.split_at(next.map_or(text.len(), |word| word.as_ptr().addr() - text.as_ptr().addr()))
}

/// Lines of equal length make a matrix, and any others a vector.
pub fn parse_text(text: &str) -> Result<Stored, String> {
    let lines = || text.lines().map(words);
    // An f64 would round a long integer.
    let is_whole = lines().flatten().all(|word| word.parse::<i64>().is_ok());
    let encode = |word: &str| match is_whole {
        true => word.parse().map(i64::to_le_bytes).ok(),
        false => word.parse().map(f64::to_le_bytes).ok(),
    };
    let mut bytes = Vec::new();
    let mut lengths = Vec::new();
    for (words, line) in lines().zip(1..) {
        let before = bytes.len();
        for word in words {
            let stray = || format!("{:?} on line {line} is no number", format!("{word:.40}"));
            bytes.extend(encode(word).ok_or_else(stray)?);
        }
        lengths.extend(Some((bytes.len() - before) / 8).filter(|&length| length > 0));
    }
    let shape = match lengths[..] {
        [] => return Err("it has no numbers".to_owned()),
        [first, _, ..] if first > 1 && lengths.iter().all(|&length| length == first) => {
            vec![lengths.len(), first]
        }
        _ => vec![bytes.len() / 8],
    };
    let encoding = Encoding::little(if is_whole { Kind::Signed } else { Kind::Float }, 8);
    Ok(Stored { source: Source::memory(bytes), start: 0, shape, encoding, order: Order::Text })
}

/// Each number has the digits that read back as itself, in any precision that holds it.
pub fn write_text(mut file: impl Write, array: &Array) -> io::Result<()> {
    let count = array.shape().iter().product();
    let length = array.shape().iter().skip(1).product::<usize>();
    (0..count).try_for_each(|at| {
        let end = if (at + 1).is_multiple_of(length) { '\n' } else { ' ' };
        match array.dtype() {
            DType::Int => write!(file, "{}{end}", array.ints()[at]),
            real => write!(file, "{}{end}", real.read(array.bytes(), at)),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_give_the_shape() -> Result<(), String> {
        let shape = |text| parse_text(text).map(|stored| stored.shape().to_vec());
        assert_eq!(shape("\u{feff}# weights\r\n1, 2.5 -3\r\n\r\n[4e-1 5 6]")?, [2, 3]);
        assert_eq!([shape("1\n2\n3")?, shape("1 2 3")?, shape("1 2\n3")?], [[3]; 3]);
        assert_eq!(shape("1 2\n3 x"), Err("\"x\" on line 2 is no number".to_owned()));
        assert!(shape("# nothing\n").is_err());
        Ok(())
    }

    #[test]
    fn what_is_written_reads_back_exactly() -> Result<(), Box<dyn std::error::Error>> {
        let floats = Array::from_floats(&[2, 2], &[0.1, -3e-30, 7.0, 1e20]);
        for array in [floats, Array::from_ints(&[2], &[i64::MAX, -1])] {
            let mut text = Vec::new();
            write_text(&mut text, &array)?;
            let read = parse_text(&String::from_utf8(text)?)?.read(array.dtype())?;
            assert_eq!((read.shape(), read.bytes()), (array.shape(), array.bytes()));
        }
        Ok(())
    }
}
