//! A GPT of any width, on seeded random weights or on trained ones. The block is that of Andrej
//! Karpathy's MicroGPT.

pub(crate) mod task;

use std::collections::BTreeMap;
use std::ffi::OsString;

use overtake_array::DType::Int;
use overtake_array::WorkloadError::Invalid;
use overtake_array::{
    About, Array, Builder, Flag, Point, Port, Program, Quiz, SplitMix64, Value, Workload,
    WorkloadError,
};

use crate::attention::{
    attend, causal_mask, context_flag, draw_tokens, last_position, require_positions,
    tokens_in_call,
};
use crate::training::Parameters;
use crate::weights::WeightsFile;
use crate::{sizes, weights};

const EPSILON: f64 = 1e-5;

/// Unless `--heads` is given there are this many heads, or more where they would be wider than
/// `WIDEST_HEAD`.
const FEWEST_HEADS: usize = 4;
const WIDEST_HEAD: usize = 64;

const SCORED_PROMPTS: u64 = 64;

#[derive(Default)]
pub(crate) struct Gpt {
    /// With the sizes that its shapes give.
    trained: Option<(WeightsFile, Point)>,
}

impl Workload for Gpt {
    fn about(&self) -> About {
        let mut flags = flags("16..1024", "1..4");
        flags.push(Flag::new(
            "classes",
            "Classify each prompt, in place of predicting tokens",
            "",
            &[],
        ));
        let summary = "Runs MicroGPT's block over prompts of token ids";
        let mut about = About::new("gpt", 1, "tokens", summary, flags);
        about.data = Some("random weights".to_owned());
        about.awkward = sizes::points(
            ["width", "layers", Point::BATCH, "context", "vocab", "heads", "classes"],
            &[
                [48, 1, 1, 1, 27, 0, 0],
                [48, 2, 7, 17, 101, 3, 5],
                [16, 1, 1, 259, 27, 0, 0],
                [256, 1, 31, 16, 27, 0, 0],
            ],
        );
        about.settings = vec![WeightsFile::setting()];
        if let Some((_, shape)) = &self.trained {
            about.data = Some("the user's weights".to_owned());
            for flag in &mut about.flags {
                match shape.get(&flag.name) {
                    Some(size) => flag.default = size.to_string(),
                    None if flag.name == Point::BATCH => flag.default = "1..4096".to_owned(),
                    None => {}
                }
            }
            about.awkward = [1, 31].map(|batch| shape.clone().with(Point::BATCH, batch)).into();
        }
        about
    }

    fn configure(&mut self, given: &BTreeMap<String, OsString>) -> Result<(), WorkloadError> {
        let Some(file) = WeightsFile::given(given)? else { return Ok(()) };
        let [vocab, width] = file.matrix("token_embedding")?;
        let [context, _] = file.matrix("position_embedding")?;
        let [_, outputs] = file.matrix("head")?;
        let layers = (1..).find(|layer| file.matrix(&format!("layer{layer}.qkv")).is_err());
        let sizes = [
            ("width", width),
            ("layers", layers.unwrap_or(1)),
            ("context", context),
            ("vocab", vocab),
        ];
        let classes = (outputs != vocab).then_some(("classes", outputs));
        let shape = sizes.into_iter().chain(classes).map(|(flag, n)| (flag, n as u64)).collect();
        self.trained = Some((file, shape));
        Ok(())
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [batch, context] = sizes::read(point, [Point::BATCH, "context"])?;
        let mut b = Builder::new();
        let tokens = b.fresh("tokens", Int, &[batch, context])?;
        let positions = self.trained.as_ref().and_then(|(_, shape)| shape.get("context"));
        let positions = positions.map_or(context, |positions| positions as usize);
        require_positions(context, positions)?;
        let logits = logits(&mut b, point, tokens, positions, &mut Parameters::default())?;
        b.output("logits", logits)?;
        let program = b.finish()?;
        if let Some((file, shape)) = &self.trained {
            sizes::require_weights(point, &shape.clone().without("context"))?;
            file.require(&program)?;
        }
        Ok(program)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let program = self.program(point)?;
        match &self.trained {
            Some((file, _)) => file.read(&program),
            None => Ok(weights::random(&program, deviation)),
        }
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        draw_tokens(&mut inputs[0], point.get("vocab").unwrap_or(1) as usize, random);
    }

    fn items(&self, point: &Point) -> u64 {
        tokens_in_call(point)
    }

    fn quiz(&self) -> Option<Quiz> {
        let (_, shape) =
            self.trained.as_ref().filter(|(_, shape)| shape.get("classes").is_none())?;
        let point = shape.clone().with(Point::BATCH, SCORED_PROMPTS);
        let mut tokens = self.program(&point).ok()?.fresh().pop()?.zeros();
        let mut targets = tokens.clone();
        task::draw(
            point.get("vocab")? as usize,
            &mut SplitMix64::new(1),
            &mut tokens,
            &mut targets,
        );
        let inputs = vec![tokens.clone()];
        Some(Quiz::new(point, inputs, move |outputs| {
            vec![task::mark(tokens.ints(), outputs[0].floats())]
        }))
    }
}

/// The model has embeddings for this many `positions`.
pub(crate) fn logits(
    b: &mut Builder,
    point: &Point,
    tokens: Value,
    positions: usize,
    parameters: &mut Parameters,
) -> Result<Value, WorkloadError> {
    let [width, context, vocab] = sizes::read(point, ["width", "context", "vocab"])?;
    let layers = sizes::layers(point)?;
    let heads = heads(width, point.get("heads"))?;
    let of_token = parameters.declare(b, "token_embedding", &[vocab, width])?;
    let of_position =
        parameters.declare_rows(b, "position_embedding", &[positions, width], context)?;
    let mask = causal_mask(b, context)?;
    let x = b.gather(of_token, tokens)?;
    let x = b.add(x, of_position)?;
    let mut x = b.rms_norm(x, EPSILON)?;
    for layer in 0..layers {
        let mut matrix = |name, shape: [usize; 2]| {
            parameters.declare(b, &format!("layer{layer}.{name}"), &shape)
        };
        let qkv = matrix("qkv", [width, 3 * width])?;
        let out = matrix("out", [width, width])?;
        let up = matrix("up", [width, 4 * width])?;
        let down = matrix("down", [4 * width, width])?;

        let y = b.rms_norm(x, EPSILON)?;
        let y = b.matmul(y, qkv)?;
        let y = attend(b, y, heads, ((width / heads) as f64).sqrt().recip(), mask)?;
        let y = b.matmul(y, out)?;
        x = b.add(y, x)?;

        let y = b.rms_norm(x, EPSILON)?;
        let y = b.matmul(y, up)?;
        let y = b.relu(y)?;
        let y = b.matmul(y, down)?;
        x = b.add(y, x)?;
    }
    let classes = point.get("classes").map(|classes| classes as usize);
    let head = parameters.declare(b, "head", &[width, classes.unwrap_or(vocab)])?;
    let x = if classes.is_some() { last_position(b, x)? } else { x };
    Ok(b.matmul(x, head)?)
}

/// That of a random weight.
pub(crate) fn deviation(port: &Port) -> f32 {
    if port.name.ends_with("embedding") { 1.0 } else { weights::preserving(port) }
}

/// The flags of the model's shape, with the default sweeps of its width and its layers.
pub(crate) fn flags(widths: &str, layers: &str) -> Vec<Flag> {
    vec![
        Flag::new("width", "Numbers that stand for a token", widths, &[]),
        Flag::new("layers", "Blocks of the model", layers, &[]),
        Flag::batch("64", &[64]),
        context_flag(16),
        Flag::new("vocab", "Tokens in the vocabulary", "27", &[]),
        Flag::new(
            "heads",
            "Attention heads, in place of 4 or one for each 64 of the width",
            "",
            &[],
        ),
    ]
}

pub(crate) fn heads(width: usize, given: Option<u64>) -> Result<usize, WorkloadError> {
    let heads = given.map_or(FEWEST_HEADS.max(width.div_ceil(WIDEST_HEAD)), |heads| heads as usize);
    if heads > 0 && width.is_multiple_of(heads) {
        return Ok(heads);
    }
    Err(Invalid(format!("{heads} heads do not divide --width {width}; change it, or --heads")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_has_microgpts_4192_weights() -> Result<(), WorkloadError> {
        let sizes = [("width", 16), ("layers", 1), ("batch", 64), ("context", 16), ("vocab", 27)];
        let point = Point::from_iter(sizes);
        let weights: usize =
            Gpt::default().residents(&point)?.iter().map(|array| array.floats().len()).sum();
        assert_eq!((weights, Gpt::default().items(&point)), (4192, 1024));
        Ok(())
    }

    #[test]
    fn there_are_four_heads_until_each_is_64_wide() {
        let counts = [16, 48, 256, 320, 1024, 18].map(|width| heads(width, None).ok());
        assert_eq!(counts, [Some(4), Some(4), Some(4), Some(5), Some(16), None]);
    }
}
