//! GGUF, llama.cpp's file of a model: keys with values, a list of tensors, and then their bytes.
//!
//! `gguf-rs-lib` decodes the values and the tensors' entries. Its whole reader is not used, since that
//! refuses version 2 and keys with a hyphen, which ordinary files have.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use gguf_rs_lib::error::GGUFError;
use gguf_rs_lib::format::{GGUFTensorType, GGUFValueType, MetadataValue, TensorInfo};
use overtake_array::{DType, text};
use serde_json::Value;

use crate::Tensor;
use crate::source::{Source, unreadable};

/// A large model has a thousand tensors, a hundred keys, and 10 MiB of header, mostly its tokeniser.
const MOST_ENTRIES: u64 = 1 << 16;
const LONGEST_HEADER: u64 = 64 << 20;

const USUAL_ALIGNMENT: u64 = 32;

pub struct Gguf {
    /// An object of each key's number, text or truth. A list is only the word "list".
    pub metadata: Value,
    /// A tensor that cannot be read is an error only for whoever asks for it.
    pub tensors: BTreeMap<String, Result<Tensor, String>>,
}

impl Gguf {
    /// Reads the header alone.
    pub fn open(path: &Path) -> Result<Self, String> {
        let file = File::open(path).map_err(unreadable)?;
        let length = file.metadata().map_err(unreadable)?.len();
        Self::read(&Source::file(file, length))
    }

    fn read(source: &Source) -> Result<Self, String> {
        let mut header = BufReader::new(source.clone()).take(LONGEST_HEADER);
        let entries = entries(&mut header);
        let (metadata, infos) = entries.map_err(|error| match error {
            GGUFError::Format(problem) => problem,
            _ if header.limit() == 0 => {
                format!("its header is longer than the limit, {} MiB", LONGEST_HEADER >> 20)
            }
            GGUFError::Io(error) if error.kind() != ErrorKind::UnexpectedEof => unreadable(error),
            GGUFError::Io(_) | GGUFError::UnexpectedEof => {
                "it is cut short in its header; fetch it again".to_owned()
            }
            other => format!("its header is damaged ({other}); fetch it again"),
        })?;
        let alignment =
            metadata.get("general.alignment").map_or(Some(USUAL_ALIGNMENT), Value::as_u64);
        let alignment = alignment
            .filter(|&bytes| bytes.is_power_of_two())
            .ok_or("its general.alignment is no power of two")?;
        let data = (LONGEST_HEADER - header.limit()).next_multiple_of(alignment);
        let mut tensors = BTreeMap::new();
        for info in infos {
            if tensors.insert(info.name.clone(), tensor(&info, source, data)).is_some() {
                return Err(format!("it has two tensors named {:?}", info.name));
            }
        }
        Ok(Self { metadata, tensors })
    }
}

fn entries(header: &mut impl Read) -> Result<(Value, Vec<TensorInfo>), GGUFError> {
    let refuse = |problem: String| Err(GGUFError::Format(problem));
    if bytes(header)? != *b"GGUF" {
        return refuse("it is not a GGUF file".to_owned());
    }
    // These two differ only in that the later may be big-endian, and its version then reads otherwise.
    let version = u32::from_le_bytes(bytes(header)?);
    if !(2..=3).contains(&version) {
        return refuse(format!("its GGUF version is {version}; 2 and 3 are read, little-endian"));
    }
    let tensors = u64::from_le_bytes(bytes(header)?);
    let keys = u64::from_le_bytes(bytes(header)?);
    if tensors.max(keys) > MOST_ENTRIES {
        let [tensors, keys, most] = [tensors, keys, MOST_ENTRIES].map(text::count);
        return refuse(format!(
            "it lists {tensors} tensors and {keys} keys, and the limit is {most} of each"
        ));
    }
    let mut metadata = serde_json::Map::new();
    for _ in 0..keys {
        let key = MetadataValue::read_from(header, GGUFValueType::String)?;
        let kind = GGUFValueType::from_u32(u32::from_le_bytes(bytes(header)?))?;
        let value = MetadataValue::read_from(header, kind)?;
        let json = (value.as_u64().map(Value::from))
            .or(value.as_i64().map(Value::from))
            .or(value.as_f64().map(Value::from))
            .or(value.as_bool().map(Value::from))
            .unwrap_or_else(|| value.as_str().unwrap_or("list").into());
        metadata.insert(key.as_str().unwrap_or_default().to_owned(), json);
    }
    let infos = (0..tensors).map(|_| TensorInfo::read_from(header));
    Ok((metadata.into(), infos.collect::<Result<_, _>>()?))
}

fn bytes<const N: usize>(header: &mut impl Read) -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    header.read_exact(&mut bytes).map(|()| bytes)
}

/// `data` is where the tensors' bytes start.
fn tensor(info: &TensorInfo, source: &Source, data: u64) -> Result<Tensor, String> {
    let dtype = match GGUFTensorType::from_u32(info.tensor_type) {
        Ok(GGUFTensorType::F32) => DType::Float,
        Ok(GGUFTensorType::F16) => DType::Half,
        Ok(GGUFTensorType::BF16) => DType::Bf16,
        Ok(GGUFTensorType::Q8_0) => DType::Q8_0,
        Ok(GGUFTensorType::Q4_0) => DType::Q4_0,
        Ok(GGUFTensorType::Q4_K) => DType::Q4K,
        Ok(GGUFTensorType::Q6_K) => DType::Q6K,
        other => {
            let name =
                other.map_or(format!("format {}", info.tensor_type), |kind| kind.to_string());
            return Err(format!(
                "it is in {name}, and only F32, F16, BF16, Q8_0, Q4_0, Q4_K and Q6_K are read"
            ));
        }
    };
    // The fastest axis is listed first.
    let shape: Vec<usize> = info.dimensions.iter().rev().map(|&length| length as usize).collect();
    let block = dtype.block().map_or(1, |block| block.weights);
    if !shape[shape.len() - 1].is_multiple_of(block) {
        return Err(format!("its rows are not whole blocks of {dtype}"));
    }
    let count = info.checked_element_count().filter(|&count| count < 1 << 48);
    let start = data.saturating_add(info.offset);
    match count.map(|count| start.saturating_add(dtype.bytes(count as usize) as u64)) {
        Some(end) if end <= source.length() => {
            Ok(Tensor { source: source.clone(), start, dtype, shape })
        }
        _ => Err("the file is cut short before its end; fetch it again".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use overtake_array::SplitMix64;

    use super::*;

    /// A text, a list and a number, and then a q8_0 tensor of 2 × 32.
    fn file() -> Vec<u8> {
        let long = |n: u64| n.to_le_bytes().to_vec();
        let word = |n: u32| n.to_le_bytes().to_vec();
        let text = |text: &str| [long(text.len() as u64), text.into()].concat();
        let mut bytes = [
            [b"GGUF".to_vec(), word(2), long(1), long(3)].concat(),
            [text("general.architecture"), word(8), text("command-r")].concat(),
            [text("tokens"), word(9), word(8), long(2), text("a"), text("b")].concat(),
            [text("command-r.block_count"), word(4), word(7)].concat(),
            [text("w"), word(2), long(32), long(2), word(8), long(0)].concat(),
        ]
        .concat();
        bytes.resize(bytes.len().next_multiple_of(32), 0);
        bytes.extend(0..68);
        bytes
    }

    /// The tensors' bytes.
    fn read(bytes: &[u8]) -> Result<Vec<u8>, String> {
        let mut all = Vec::new();
        for tensor in Gguf::read(&Source::memory(bytes.to_vec()))?.tensors.into_values() {
            let tensor = tensor?;
            let mut own = vec![0; tensor.dtype.bytes(tensor.shape.iter().product())];
            assert!(tensor.fill(0, &mut own).is_ok(), "a tensor lies outside its file");
            all.extend(own);
        }
        Ok(all)
    }

    #[test]
    fn a_file_is_read_whole_and_any_shorter_one_is_cut_short() -> Result<(), String> {
        let file = file();
        assert_eq!(Gguf::read(&Source::memory(file.clone()))?.metadata["command-r.block_count"], 7);
        assert_eq!(read(&file)?, Vec::from_iter(0..68));
        for length in 0..file.len() {
            let refusal = read(&file[..length]).err().unwrap_or_default();
            assert!(refusal.contains("cut short"), "{length}: {refusal}");
        }
        Ok(())
    }

    #[test]
    fn a_damaged_header_is_refused_or_stays_within_its_file() {
        let file = file();
        let mut random = SplitMix64::new(1);
        let mut refused = 0;
        for _ in 0..200_000 {
            let mut damaged = file.clone();
            for _ in 0..=random.below(3) {
                let at = random.below(file.len() - 68);
                let number =
                    [random.next_u64(), u64::MAX, 1 << random.below(64), random.below(40) as u64];
                let width = [1, 4, 8][random.below(3)];
                damaged[at..at + width]
                    .copy_from_slice(&number[random.below(4)].to_le_bytes()[..width]);
            }
            refused += usize::from(read(&damaged).is_err());
        }
        assert!((100_000..200_000).contains(&refused), "{refused}");
    }
}
