//! A program's resident arrays: shipped ones, and seeded random ones.

use half::f16;
use half::slice::HalfFloatSliceExt;
use overtake_array::{Array, DType, Port, Program, SplitMix64, WorkloadError};
use overtake_files::{ArrayFile, Stored};

/// Finds each resident by its name in a safetensors file.
pub(crate) fn shipped(file: &'static [u8], program: &Program) -> Result<Vec<Array>, WorkloadError> {
    let read = || -> Result<Vec<Array>, String> {
        let file = ArrayFile::from_bytes(file)?;
        let read = |port: &Port| fitting(file.get(&port.name), port)?.read(port.dtype);
        program.residents().iter().map(read).collect()
    };
    read().map_err(|problem| WorkloadError::Invalid(format!("the shipped weights: {problem}")))
}

/// What a file gave for `port`'s name, if it has the right shape.
pub(crate) fn fitting(
    found: Option<Result<Stored, String>>,
    port: &Port,
) -> Result<Stored, String> {
    let Port { name, shape, .. } = port;
    match found.ok_or_else(|| format!("it has no tensor {name}"))? {
        Ok(stored) if stored.shape() == shape => Ok(stored),
        Ok(stored) => Err(format!("{name} is {:?}, and should be {shape:?}", stored.shape())),
        Err(problem) => Err(format!("{name}: {problem}")),
    }
}

/// Floats are uniform with the `deviation` that is given for them, and packed weights over all that
/// they can hold.
pub(crate) fn random(program: &Program, deviation: impl Fn(&Port) -> f32) -> Vec<Array> {
    let weights = program.residents().into_iter().zip(0..).map(|(port, index)| {
        let mut array = port.zeros();
        let reach = deviation(&port) * 3f32.sqrt();
        let mut random = SplitMix64::derived(1, &[index]);
        match port.dtype {
            DType::Float => random.fill_uniform(array.floats_mut(), reach),
            DType::Half => {
                let mut floats = [0.0; 1024];
                for halves in
                    bytemuck::cast_slice_mut::<u8, f16>(array.bytes_mut()).chunks_mut(1024)
                {
                    random.fill_uniform(&mut floats, reach);
                    halves.convert_from_f32_slice(&floats[..halves.len()]);
                }
            }
            dtype => {
                for bytes in array.bytes_mut().chunks_mut(8) {
                    let mut bits = random.next_u64();
                    if dtype == DType::Ternary {
                        // The fourth code means nothing, and becomes a zero: half the weights are.
                        bits &= !((bits & 0x5555_5555_5555_5555) << 1);
                    }
                    bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
                }
            }
        }
        array
    });
    weights.collect()
}

/// The deviation at which a matrix keeps the size of what it multiplies.
pub(crate) fn preserving(port: &Port) -> f32 {
    (port.shape[0] as f32).sqrt().recip()
}
