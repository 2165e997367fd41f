//! IDX files of bytes, which MNIST comes in: two zeros, the type, the number of axes, each axis's length
//! in four big-endian bytes, and then the elements.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use overtake_array::text;

const UNSIGNED_BYTES: u8 = 0x08;
const MOST_BYTES: u64 = 1 << 30;

pub struct Idx {
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Idx {
    /// A name that ends in `.gz` is decompressed.
    pub fn read(path: &Path) -> Result<Self, String> {
        let file = File::open(path).map_err(unreadable)?;
        match path.extension().is_some_and(|extension| extension == "gz") {
            true => Self::parse(MultiGzDecoder::new(file)),
            false => Self::parse(file),
        }
    }

    fn parse(mut file: impl Read) -> Result<Self, String> {
        let mut word = || {
            let mut word = [0; 4];
            file.read_exact(&mut word).map(|()| word).map_err(unreadable)
        };
        let [0, 0, UNSIGNED_BYTES, axes] = word()? else {
            return Err("it is not an IDX file of unsigned bytes".to_owned());
        };
        let shape = (0..axes).map(|_| word().map(|word| u32::from_be_bytes(word) as usize));
        let shape: Vec<usize> = shape.collect::<Result<_, _>>()?;
        let count = shape.iter().fold(1, |count: u64, &axis| count.saturating_mul(axis as u64));
        if count > MOST_BYTES {
            return Err(format!(
                "its shape, {shape:?}, is above the limit of {}",
                text::bytes(MOST_BYTES)
            ));
        }
        let mut bytes = Vec::new();
        match file.take(count + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 {
            length if length == count => Ok(Self { shape, bytes }),
            length if length < count => {
                Err(format!("it ends before its shape, {shape:?}, is full"))
            }
            _ => Err(format!("it goes on after its shape, {shape:?}, is full")),
        }
    }
}

fn unreadable(error: std::io::Error) -> String {
    format!("cannot read it: {error}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_file_is_read() {
        let file = [0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 6];
        let read = |bytes: &[u8]| Idx::parse(bytes).map(|idx| (idx.shape, idx.bytes));
        assert_eq!(read(&file), Ok((vec![2, 3], vec![1, 2, 3, 4, 5, 6])));
        assert!((0..file.len()).all(|length| read(&file[..length]).is_err()));
        assert!(read(&[&file[..], &[7]].concat()).is_err());
        for (at, byte) in (0..12).flat_map(|at| [1, 0x0d, 0xff].map(|byte| (at, byte))) {
            let mut damaged = file;
            damaged[at] = byte;
            assert!(read(&damaged).is_err(), "{byte} at {at}");
        }
    }
}
