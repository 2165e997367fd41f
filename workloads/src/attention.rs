//! What the language models share: causal self-attention, and random prompts.

use overtake_array::{
    Array, Builder, Flag, Point, ProgramError, SplitMix64, Value, WorkloadError, text,
};

/// Far below any score, and still a half after one is added.
const HIDDEN_SCORE: f64 = -3e4;

/// Beyond this context, a backward pass computes the attention weights again. Keeping them for every
/// layer would take memory that grows with the square of the context.
const LONGEST_KEPT: usize = 256;

pub(crate) fn context_flag(default: usize) -> Flag {
    let mut flag = Flag::new("context", "Tokens in a prompt", &default.to_string(), &[]);
    flag.follows_inputs = true;
    flag
}

pub(crate) fn require_positions(context: usize, positions: usize) -> Result<(), WorkloadError> {
    if context <= positions {
        return Ok(());
    }
    let most = text::counted(positions as u64, "position");
    Err(WorkloadError::Invalid(format!(
        "a prompt of {context} tokens is longer than the model's {most}"
    )))
}

pub(crate) fn tokens_in_call(point: &Point) -> u64 {
    point.batch() * point.get("context").unwrap_or(1)
}

pub(crate) fn draw_tokens(tokens: &mut Array, vocabulary: usize, random: &mut SplitMix64) {
    tokens.ints_mut().fill_with(|| random.below(vocabulary) as i64);
}

/// What is added to the scores so that no position sees a later one.
pub(crate) fn causal_mask(b: &mut Builder, context: usize) -> Result<Value, ProgramError> {
    let key = b.iota(context)?;
    let query = b.reshape(key, &[context, 1])?;
    let later = b.less(query, key)?;
    hiding(b, later)
}

/// What is added to the scores so that none counts where `later` is not 0.
pub(crate) fn hiding(b: &mut Builder, later: Value) -> Result<Value, ProgramError> {
    let hidden = b.float(HIDDEN_SCORE)?;
    let seen = b.float(0.0)?;
    b.select(later, hidden, seen)
}

/// `qkv` is `[batch, context, 3 · width]`: queries, keys and values side by side, each cut into
/// `heads`. Scores are multiplied by `scale`.
pub(crate) fn attend(
    b: &mut Builder,
    qkv: Value,
    heads: usize,
    scale: f64,
    mask: Value,
) -> Result<Value, ProgramError> {
    let batch = b.shape(qkv)[0];
    let context = b.shape(qkv)[1];
    let width = b.shape(qkv)[2] / 3;
    let mut third = |index: usize, axes: [usize; 4]| {
        let part = b.slice(qkv, 2, index * width..(index + 1) * width, 1)?;
        let by_head = b.reshape(part, &[batch, context, heads, width / heads])?;
        b.transpose(by_head, &axes)
    };
    let queries = third(0, [0, 2, 1, 3])?;
    let keys = third(1, [0, 2, 3, 1])?;
    let values = third(2, [0, 2, 1, 3])?;
    let mix = |b: &mut Builder| {
        let scores = b.matmul(queries, keys)?;
        let scores = b.scale(scores, scale)?;
        let scores = b.add(scores, mask)?;
        let weights = b.softmax(scores)?;
        b.matmul(weights, values)
    };
    let mixed = if context > LONGEST_KEPT { b.checkpoint(mix) } else { mix(b) }?;
    let by_position = b.transpose(mixed, &[0, 2, 1, 3])?;
    b.reshape(by_position, &[batch, context, width])
}

/// `[batch, width]` of `[batch, context, width]`.
pub(crate) fn last_position(b: &mut Builder, x: Value) -> Result<Value, ProgramError> {
    let batch = b.shape(x)[0];
    let context = b.shape(x)[1];
    let width = b.shape(x)[2];
    let last = b.slice(x, 1, context - 1..context, 1)?;
    b.reshape(last, &[batch, width])
}
