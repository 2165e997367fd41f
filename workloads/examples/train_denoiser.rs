//! Trains the denoiser by the published recipe, and writes its weights:
//!
//!     cargo run --release --example train_denoiser -- workloads/src/denoiser/weights.safetensors

#[path = "../src/denoiser/diffusion.rs"]
mod diffusion;

use std::error::Error;

use diffusion::{HIDDEN, LEVELS, PIXELS, SIDE, signal};
use overtake_array::SplitMix64;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

const SEED: u64 = 1;
const STEPS: i32 = 40_000;
const BATCH: usize = 64;
const RATE: f32 = 0.002;
const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;

/// The first layer's last rows take the one-hot level.
const TENSORS: [(&str, &[usize]); 4] = [
    ("w1", &[PIXELS + LEVELS, HIDDEN]),
    ("b1", &[HIDDEN]),
    ("w2", &[HIDDEN, PIXELS]),
    ("b2", &[PIXELS]),
];

/// One number for each weight, in the order of `TENSORS`.
type Weights = [Vec<f32>; 4];

fn zeros() -> Weights {
    TENSORS.map(|(_, shape)| vec![0.0; shape.iter().product()])
}

/// A disk, a hollow square or a cross.
fn picture(random: &mut SplitMix64) -> [bool; PIXELS] {
    let paint =
        |on: &dyn Fn(usize, usize) -> bool| std::array::from_fn(|at| on(at % SIDE, at / SIDE));
    match random.below(3) {
        0 => {
            let [cx, cy] = [(); 2].map(|()| 2.5 + 4.0 * random.uniform());
            let radius = 1.5 + 1.5 * random.uniform();
            paint(&|x, y| (x as f64 - cx).hypot(y as f64 - cy) <= radius)
        }
        1 => {
            let last = 3 + random.below(3);
            let [left, top] = [(); 2].map(|()| random.below(SIDE - last));
            paint(&|x, y| {
                let inside = (left..=left + last).contains(&x) && (top..=top + last).contains(&y);
                inside && ([left, left + last].contains(&x) || [top, top + last].contains(&y))
            })
        }
        _ => {
            let arm = 2 + random.below(2);
            let [cx, cy] = [(); 2].map(|()| arm + random.below(SIDE - 2 * arm));
            paint(&|x, y| (x == cx || y == cy) && x.abs_diff(cx) + y.abs_diff(cy) <= arm)
        }
    }
}

fn add(sums: &mut [f32], factor: f32, terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// The binary cross-entropy of one new batch, summed over pixels and averaged over pictures, and
/// its gradient.
fn gradient([w1, b1, w2, b2]: &Weights, random: &mut SplitMix64) -> (f32, Weights) {
    let mut loss = 0.0;
    let [mut dw1, mut db1, mut dw2, mut db2] = zeros();
    let by_pixel: Vec<f32> =
        (0..w2.len()).map(|at| w2[at % HIDDEN * PIXELS + at / HIDDEN]).collect();
    for _ in 0..BATCH {
        let clean = picture(random);
        let level = 1 + random.below(LEVELS);
        let kept = signal(level).sqrt() as f32;
        let added = (1.0 - signal(level)).sqrt() as f32;
        let mut input = [0.0; PIXELS + LEVELS];
        random.fill_normal(&mut input[..PIXELS]);
        input
            .iter_mut()
            .zip(clean)
            .for_each(|(x, on)| *x = *x * added + if on { kept } else { -kept });
        input[PIXELS + level - 1] = 1.0;

        let mut hidden = b1.clone();
        input.iter().zip(w1.chunks(HIDDEN)).for_each(|(&x, row)| add(&mut hidden, x, row));
        let active = || (0..HIDDEN).filter(|&unit| hidden[unit] > 0.0);
        let mut error = b2.clone();
        active().for_each(|unit| add(&mut error, hidden[unit], &w2[unit * PIXELS..]));
        for (z, on) in error.iter_mut().zip(clean) {
            // Beyond this a pixel is settled, and its gradient would be subnormal and slow.
            let probability = 1.0 / (1.0 + (-z.clamp(-30.0, 30.0)).exp());
            loss -= if on { probability } else { 1.0 - probability }.ln() / BATCH as f32;
            *z = (probability - f32::from(on)) / BATCH as f32;
        }

        add(&mut db2, 1.0, &error);
        active().for_each(|unit| add(&mut dw2[unit * PIXELS..], hidden[unit], &error));
        let mut blame = [0.0; HIDDEN];
        error.iter().zip(by_pixel.chunks(HIDDEN)).for_each(|(&e, row)| add(&mut blame, e, row));
        blame.iter_mut().zip(&hidden).for_each(|(blame, &h)| *blame *= f32::from(h > 0.0));
        add(&mut db1, 1.0, &blame);
        input.iter().zip(dw1.chunks_mut(HIDDEN)).for_each(|(&x, row)| add(row, x, &blame));
    }
    (loss, [dw1, db1, dw2, db2])
}

/// Adam with bias correction, and a rate that falls linearly to a tenth. Also gives the last loss.
fn train(steps: i32) -> (f32, Weights) {
    let mut random = SplitMix64::new(SEED);
    let mut weights = zeros();
    random.fill_uniform(&mut weights[0], (6.0 / (PIXELS + LEVELS) as f32).sqrt());
    random.fill_uniform(&mut weights[2], (6.0 / (HIDDEN + PIXELS) as f32).sqrt());
    let mut means = zeros();
    let mut squares = zeros();
    let mut loss = 0.0;
    for step in 1..=steps {
        let rate = RATE * (1.0 - 0.9 * (step - 1) as f32 / steps as f32);
        let corrections = (1.0 - BETA_1.powi(step), 1.0 - BETA_2.powi(step));
        let slopes;
        (loss, slopes) = gradient(&weights, &mut random);
        for (tensor, slopes) in slopes.iter().enumerate() {
            let moments = means[tensor].iter_mut().zip(&mut squares[tensor]);
            for ((w, g), (m, v)) in weights[tensor].iter_mut().zip(slopes).zip(moments) {
                *m = BETA_1 * *m + (1.0 - BETA_1) * g;
                *v = BETA_2 * *v + (1.0 - BETA_2) * g * g;
                *w -= rate * *m / corrections.0 / ((*v / corrections.1).sqrt() + 1e-8);
            }
        }
    }
    (loss, weights)
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("name the file to write")?;
    let (loss, weights) = train(STEPS);
    println!("the last batch's loss is {loss:.2}");
    let bytes =
        weights.map(|tensor| tensor.iter().flat_map(|w| w.to_le_bytes()).collect::<Vec<_>>());
    let mut views = Vec::new();
    for ((name, shape), bytes) in TENSORS.iter().zip(&bytes) {
        views.push((*name, TensorView::new(Dtype::F32, shape.to_vec(), bytes)?));
    }
    Ok(std::fs::write(path, safetensors::serialize(views, None)?)?)
}

#[test]
fn a_short_training_beats_every_guess_that_ignores_the_input() {
    let mut random = SplitMix64::new(0);
    let pictures: Vec<_> = (0..3000).map(|_| picture(&mut random)).collect();
    let entropy = (0..PIXELS).map(|at| {
        let p = pictures.iter().filter(|picture| picture[at]).count() as f32 / 3000.0;
        if p > 0.0 { -p * p.ln() - (1.0 - p) * (1.0 - p).ln() } else { 0.0 }
    });
    assert!(train(600).0 < 0.75 * entropy.sum::<f32>());
}
