//! A program's resident arrays: shipped ones, a user's, and seeded random ones.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use half::f16;
use half::slice::HalfFloatSliceExt;
use overtake_array::{Array, DType, Port, Program, Setting, SplitMix64, WorkloadError};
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

/// A user's file of trained weights, which have the residents' names.
pub(crate) struct WeightsFile {
    path: PathBuf,
    file: ArrayFile,
}

impl WeightsFile {
    pub fn setting() -> Setting {
        Setting::new(
            "weights",
            "FILE",
            "Trained weights, as `bench train` saves them: safetensors or .npz",
        )
    }

    pub fn given(settings: &BTreeMap<String, OsString>) -> Result<Option<Self>, WorkloadError> {
        let Some(path) = settings.get("weights").map(PathBuf::from) else { return Ok(None) };
        let file = ArrayFile::open(&path).map_err(|problem| refusal(&path, &problem))?;
        Ok(Some(Self { path, file }))
    }

    /// The shape of one of its tensors, which must have two axes.
    pub fn matrix(&self, name: &str) -> Result<[usize; 2], WorkloadError> {
        let stored = self.file.get(name).unwrap_or(Err("it has no such tensor".to_owned()));
        let shape = stored.and_then(|stored| match *stored.shape() {
            [rows @ (1..), columns @ (1..)] => Ok([rows, columns]),
            ref shape => Err(format!("it is {shape:?}, and should be a matrix")),
        });
        shape.map_err(|problem| refusal(&self.path, &format!("{name}: {problem}")))
    }

    /// Refuses a file that lacks one of the program's residents. Reads only headers.
    pub fn require(&self, program: &Program) -> Result<(), WorkloadError> {
        program.residents().iter().try_for_each(|port| self.find(port).map(drop))
    }

    pub fn read(&self, program: &Program) -> Result<Vec<Array>, WorkloadError> {
        let read = |port: &Port| {
            let unusable = |problem| refusal(&self.path, &format!("{}: {problem}", port.name));
            self.find(port)?.read(port.dtype).map_err(unusable)
        };
        program.residents().iter().map(read).collect()
    }

    fn find(&self, port: &Port) -> Result<Stored, WorkloadError> {
        fitting(self.file.get(&port.name), port).map_err(|problem| refusal(&self.path, &problem))
    }
}

pub(crate) fn refusal(path: &Path, problem: &str) -> WorkloadError {
    WorkloadError::Invalid(format!("--weights {}: {problem}", path.display()))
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
            DType::Float if reach == 0.0 => {}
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
