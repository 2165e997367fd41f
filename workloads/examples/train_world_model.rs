//! Trains the world model in f64 by the published recipe, and writes its weights as f32:
//!
//!     cargo run --release --example train_world_model -- workloads/src/world_model/weights.safetensors
//!
//! A name that ends in `.txt` gets them as text, as `world-model-weights.txt` has them.

#[path = "../src/world_model/ball.rs"]
mod ball;

use std::error::Error;

use ball::{HIDDEN, INPUTS, PIXELS, State};
use overtake_array::SplitMix64;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

const EPOCHS: usize = 400;
const BATCH: usize = 32;
const RATE: f64 = 0.002;
const DECAY: f64 = 0.2;
const BETA_1: f64 = 0.9;
const BETA_2: f64 = 0.999;

const TENSORS: [(&str, &[usize]); 4] =
    [("w1", &[INPUTS, HIDDEN]), ("b1", &[HIDDEN]), ("w2", &[HIDDEN, PIXELS]), ("b2", &[PIXELS])];

/// One number for each weight, in the order of `TENSORS`.
type Weights = [Vec<f64>; 4];

fn zeros() -> Weights {
    TENSORS.map(|(_, shape)| vec![0.0; shape.iter().product()])
}

fn initial(random: &mut SplitMix64) -> Weights {
    let [mut w1, mut b1, mut w2, b2] = zeros();
    for (weights, fan) in [(&mut w1, INPUTS), (&mut w2, HIDDEN + PIXELS)] {
        weights.fill_with(|| (2.0 * random.uniform() - 1.0) * (6.0 / fan as f64).sqrt());
    }
    b1.fill(0.01);
    [w1, b1, w2, b2]
}

fn add(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// The gradient of the binary cross-entropy, summed over pixels and averaged over `batch`.
fn gradient([w1, b1, w2, b2]: &Weights, batch: &[State]) -> Weights {
    let [mut dw1, mut db1, mut dw2, mut db2] = zeros();
    for state in batch {
        let mut hidden = b1.clone();
        for at in state.input() {
            add(&mut hidden, 1.0, &w1[at * HIDDEN..]);
        }
        let active = || (0..HIDDEN).filter(|&unit| hidden[unit] > 0.0);
        let mut error = b2.clone();
        active().for_each(|unit| add(&mut error, hidden[unit], &w2[unit * PIXELS..]));
        let target = state.target();
        for (pixel, z) in error.iter_mut().enumerate() {
            let probability = 1.0 / (1.0 + (-*z).exp());
            *z = (probability - f64::from(target.contains(&pixel))) / batch.len() as f64;
        }
        add(&mut db2, 1.0, &error);
        let mut blame = [0.0; HIDDEN];
        for unit in active() {
            add(&mut dw2[unit * PIXELS..], hidden[unit], &error);
            blame[unit] = error.iter().zip(&w2[unit * PIXELS..]).map(|(e, w)| e * w).sum();
        }
        add(&mut db1, 1.0, &blame);
        for at in state.input() {
            add(&mut dw1[at * HIDDEN..], 1.0, &blame);
        }
    }
    [dw1, db1, dw2, db2]
}

/// AdamW with bias correction, and a rate that falls linearly to a tenth.
fn train() -> Weights {
    let (_, mut states, mut random) = ball::split();
    let mut weights = initial(&mut random);
    let mut means = zeros();
    let mut squares = zeros();
    let mut step = 0;
    for epoch in 0..EPOCHS {
        random.shuffle(&mut states);
        let rate = RATE * (1.0 - 0.9 * epoch as f64 / EPOCHS as f64);
        for batch in states.chunks(BATCH) {
            step += 1;
            let corrections = (1.0 - BETA_1.powi(step), 1.0 - BETA_2.powi(step));
            for (tensor, slopes) in gradient(&weights, batch).iter().enumerate() {
                let moments = means[tensor].iter_mut().zip(&mut squares[tensor]);
                for ((w, g), (m, v)) in weights[tensor].iter_mut().zip(slopes).zip(moments) {
                    *m = BETA_1 * *m + (1.0 - BETA_1) * g;
                    *v = BETA_2 * *v + (1.0 - BETA_2) * g * g;
                    let direction = *m / corrections.0 / ((*v / corrections.1).sqrt() + 1e-8);
                    *w -= rate * (direction + DECAY * *w);
                }
            }
        }
    }
    weights
}

/// Rounds to six decimals, as the recipe does.
fn file(weights: &Weights) -> Result<Vec<u8>, Box<dyn Error>> {
    let stored = |w: &f64| (((w * 1e6).round() / 1e6) as f32).to_le_bytes();
    let bytes = weights.each_ref().map(|tensor| tensor.iter().flat_map(stored).collect::<Vec<_>>());
    let mut views = Vec::new();
    for ((name, shape), bytes) in TENSORS.iter().zip(&bytes) {
        views.push((*name, TensorView::new(Dtype::F32, shape.to_vec(), bytes)?));
    }
    Ok(safetensors::serialize(views, None)?)
}

/// For `world-model.xtl`: each tensor in turn, a row to a line.
fn text(weights: &Weights) -> String {
    let rows =
        TENSORS.iter().zip(weights).flat_map(|((_, shape), w)| w.chunks(shape[shape.len() - 1]));
    let line = |row: &[f64]| row.iter().map(|w| format!("{w:.6}")).collect::<Vec<_>>().join(" ");
    rows.map(|row| line(row) + "\n").collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let path =
        std::path::PathBuf::from(std::env::args_os().nth(1).ok_or("name the file to write")?);
    let as_text = path.extension().is_some_and(|extension| extension == "txt");
    Ok(std::fs::write(path, if as_text { text(&train()).into_bytes() } else { file(&train())? })?)
}

#[test]
fn the_recipe_gives_the_shipped_weights() -> Result<(), Box<dyn Error>> {
    let weights = train();
    assert_eq!(format!("{:.6} {:.6}", weights[1][0], weights[1][1]), "0.541662 0.447244");
    let shipped = include_bytes!("../src/world_model/weights.safetensors");
    let shipped = safetensors::SafeTensors::deserialize(shipped)?;
    for ((name, _), trained) in TENSORS.iter().zip(&weights) {
        let tensor = shipped.tensor(name)?;
        assert_eq!(tensor.data().len(), 4 * trained.len());
        for (bytes, w) in tensor.data().as_chunks().0.iter().zip(trained) {
            assert!((f64::from(f32::from_le_bytes(*bytes)) - w).abs() < 1e-6, "{name}");
        }
    }
    let written = include_str!("world-model-weights.txt").split_whitespace().map(str::parse);
    let written: Vec<f64> = written.collect::<Result<_, _>>()?;
    assert_eq!(written.len(), weights.concat().len());
    assert!(written.iter().zip(weights.concat()).all(|(written, w)| (written - w).abs() < 1e-6));
    Ok(())
}
