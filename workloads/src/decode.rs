//! One token through a large model's feed-forward blocks: matrix-vector products, which read every
//! weight once and do little else.

use std::collections::BTreeMap;
use std::ffi::OsString;

use overtake_array::DType::{self, Float, Half, Int4, Int8, Ternary};
use overtake_array::WorkloadError::Invalid;
use overtake_array::{
    About, Array, Builder, Flag, Formatted, Point, Port, Program, ProgramError, Setting,
    SplitMix64, Value, Workload, WorkloadError,
};

use crate::{sizes, weights};

const FORMAT: &str = "weights-format";
const FORMATS: [DType; 5] = [Float, Half, Int8, Int4, Ternary];

#[derive(Default)]
pub(crate) struct Decode {
    /// Without one, the weights follow the precision.
    format: Option<DType>,
    precision: Option<String>,
}

impl Workload for Decode {
    fn about(&self) -> About {
        let flags = vec![
            Flag::new("width", "Numbers that stand for a token", "256..4096", &[]),
            Flag::new("layers", "Blocks of the model", "1", &[]),
        ];
        let summary = "Takes one token through resident weights, which may be packed";
        let mut about = About::new("decode", 1, "tokens", summary, flags);
        let help = "How weights are stored: f32, f16, int8, int4 or ternary";
        let mut format = Setting::new(FORMAT, "FORMAT", help);
        let possible = FORMATS.iter().filter(|&&dtype| dtype != Float || self.precision.is_none());
        format.choices = possible.map(ToString::to_string).collect();
        about.settings = vec![format];
        let named = self.format.map(|format| format.to_string()).or(self.precision.clone());
        about.data = Some(format!("random {} weights", named.as_deref().unwrap_or("f32")));
        about.awkward = sizes::points(["width", "layers"], &[[1, 1], [131, 1], [328, 2]]);
        about
    }

    fn configure(&mut self, given: &BTreeMap<String, OsString>) -> Result<(), WorkloadError> {
        let text = |name| given.get(name).map(|text| text.to_string_lossy().into_owned());
        let parse = |text: String| {
            FORMATS.into_iter().find(|format| format.to_string() == text).ok_or_else(|| {
                Invalid(format!("--{FORMAT} {text}: use f32, f16, int8, int4 or ternary"))
            })
        };
        self.format = text(FORMAT).map(parse).transpose()?;
        self.precision = text(Formatted::PRECISION);
        match (self.format, &self.precision) {
            (Some(Float), Some(precision)) => Err(Invalid(format!(
                "--{FORMAT} f32 needs --precision f32; leave it out for weights in {precision}"
            ))),
            _ => Ok(()),
        }
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [width] = sizes::read(point, ["width"])?;
        let layers = sizes::layers(point)?;
        let mut b = Builder::new();
        let mut x = b.fresh("token", Float, &[1, width])?;
        for layer in 0..layers {
            let inner = self.product(&mut b, x, &format!("layer{layer}.up"), 4 * width)?;
            let inner = b.relu(inner)?;
            let change = self.product(&mut b, inner, &format!("layer{layer}.down"), width)?;
            // With this, the token keeps about its size through any number of layers.
            let change = b.scale(change, (layers as f64).sqrt().recip())?;
            x = b.add(change, x)?;
        }
        b.output("next", x)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let program = self.program(point)?;
        let preserving = |port: &Port| (port.shape[port.shape.len() - 1] as f32).sqrt().recip();
        let ports = program.residents();
        let mut arrays = weights::random(&program, preserving);
        let Some(format) = self.packed() else { return Ok(arrays) };
        for (ports, [weights, scales]) in ports.chunks(2).zip(arrays.as_chunks_mut().0) {
            let deviation = centre(format, weights);
            let mut random = SplitMix64::new(2);
            let scale = preserving(&ports[0]) / deviation;
            scales.floats_mut().fill_with(|| scale * (0.5 + random.uniform() as f32));
        }
        Ok(arrays)
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        random.fill_uniform(inputs[0].floats_mut(), 3f32.sqrt());
    }
}

impl Decode {
    fn packed(&self) -> Option<DType> {
        self.format.filter(|format| format.bits() <= 8)
    }

    /// A matrix has a row for each output, as models store them. Integers have a scale for each.
    fn product(
        &self,
        b: &mut Builder,
        x: Value,
        name: &str,
        outputs: usize,
    ) -> Result<Value, ProgramError> {
        let weights = b.resident(name, self.format.unwrap_or(Float), &[outputs, b.shape(x)[1]])?;
        let by_column = b.transpose(weights, &[1, 0])?;
        let product = b.matmul(x, by_column)?;
        if self.packed().is_none() {
            return Ok(product);
        }
        let scales = b.resident(&format!("{name}.scales"), Float, &[outputs])?;
        b.mul(product, scales)
    }
}

/// Makes zeros of the random weights that have no opposite, -128 or -8, as a symmetric quantiser has
/// none. Returns about the deviation of them all.
fn centre(format: DType, weights: &mut Array) -> f32 {
    let bytes = weights.bytes_mut().iter_mut();
    match format {
        Int8 => bytes.for_each(|byte| *byte = if *byte == 0x80 { 0 } else { *byte }),
        Int4 => bytes
            .for_each(|byte| *byte |= u8::from(*byte & 15 == 0) << 3 | u8::from(*byte < 16) << 7),
        _ => return 0.5f32.sqrt(),
    }
    format.largest() as f32 / 3f32.sqrt()
}
