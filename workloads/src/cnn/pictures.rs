//! A user's labelled pictures, in the files that MNIST comes in.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use overtake_array::DType::Float;
use overtake_array::{Array, Setting, SplitMix64, WorkloadError, text};
use overtake_files::Idx;

use super::{CLASSES, SIDE};

/// The most that a drawn pixel is off. Without it, an engine could remember its answers.
const NOISE: f32 = 0.01;

#[derive(Clone, Copy)]
pub(super) enum Set {
    Training,
    Test,
}

pub(super) struct Pictures {
    pixels: Vec<u8>,
    labels: Vec<u8>,
}

impl Pictures {
    pub fn setting() -> Setting {
        Setting::new(
            "data",
            "DIR",
            "Labelled 28 × 28 pictures: a folder of MNIST's IDX files, plain or gzipped",
        )
    }

    pub fn given(
        settings: &BTreeMap<String, OsString>,
        set: Set,
    ) -> Result<Option<Self>, WorkloadError> {
        let Some(folder) = settings.get("data").map(Path::new) else { return Ok(None) };
        let refusal =
            |problem| WorkloadError::Invalid(format!("--data {}: {problem}", folder.display()));
        Self::read(folder, set).map(Some).map_err(refusal)
    }

    fn read(folder: &Path, set: Set) -> Result<Self, String> {
        if !folder.is_dir() {
            return Err("it is no folder; name the one that holds the IDX files".to_owned());
        }
        let prefix = match set {
            Set::Training => "train",
            Set::Test => "t10k",
        };
        let (name, pictures) = find(folder, &format!("{prefix}-images"), 3)?;
        let &[count @ (1..), SIDE, SIDE] = &pictures.shape[..] else {
            let shape = pictures.shape;
            return Err(format!(
                "{name} is {shape:?}, and the CNN takes [pictures, {SIDE}, {SIDE}]"
            ));
        };
        let (name, labels) = find(folder, &format!("{prefix}-labels"), 1)?;
        if labels.shape != [count] {
            let pictures = text::counted(count as u64, "picture");
            return Err(format!(
                "{name} is {:?}, and should have a label for each of {pictures}",
                labels.shape
            ));
        }
        match labels.bytes.iter().position(|&label| usize::from(label) >= CLASSES) {
            Some(at) => Err(format!(
                "{name}: label {at} is {}, and the CNN has the classes 0 to {}",
                labels.bytes[at],
                CLASSES - 1
            )),
            None => Ok(Self { pixels: pictures.bytes, labels: labels.bytes }),
        }
    }

    /// Overwrites `picture` with a random one and a little noise, and returns its label.
    pub fn draw(&self, random: &mut SplitMix64, picture: &mut [f32]) -> u8 {
        let nth = random.below(self.labels.len());
        random.fill_uniform(picture, NOISE);
        picture
            .iter_mut()
            .zip(&self.pixels[nth * SIDE * SIDE..])
            .for_each(|(x, &byte)| *x += shade(byte));
        self.labels[nth]
    }

    /// At most so many pictures as they are, and their labels.
    pub fn first(&self, most: usize) -> (Array, Vec<u8>) {
        let count = most.min(self.labels.len());
        let mut pixels = Array::zeros(Float, &[count, SIDE, SIDE]);
        pixels.floats_mut().iter_mut().zip(&self.pixels).for_each(|(x, &byte)| *x = shade(byte));
        (pixels, self.labels[..count].to_vec())
    }
}

fn shade(byte: u8) -> f32 {
    f32::from(byte) / 255.0
}

/// What a record says of these `weights`, and of the pictures if they are the user's.
pub(super) fn describe(weights: &str, pictures: Option<&Pictures>) -> String {
    let counted = pictures.map(|all| text::counted(all.labels.len() as u64, "labelled picture"));
    counted.map_or(weights.to_owned(), |counted| format!("{weights}, and {counted}"))
}

/// The file's name and contents. Some copies have a dot before `idx`.
fn find(folder: &Path, stem: &str, axes: usize) -> Result<(String, Idx), String> {
    let names =
        ["-", "."].map(|mark| ["", ".gz"].map(|end| format!("{stem}{mark}idx{axes}-ubyte{end}")));
    let names = names.as_flattened();
    let name = names.iter().find(|name| folder.join(name).is_file());
    let name = name.ok_or_else(|| format!("it has no {}, plain or with .gz", names[0]))?;
    let idx = Idx::read(&folder.join(name)).map_err(|problem| format!("{name}: {problem}"))?;
    Ok((name.clone(), idx))
}
