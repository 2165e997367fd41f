//! Memory by lookup, after DeepSeek's Engram: hashed n-grams of token ids pick rows of a large table,
//! and each token's own state gates what they give it.

use overtake_array::DType::{Float, Int};
use overtake_array::{
    About, Array, Builder, Flag, Point, Port, Program, ProgramError, SplitMix64, Value, Workload,
    WorkloadError,
};

use crate::attention::{context_flag, draw_tokens, tokens_in_call};
use crate::{sizes, weights};

const FLAGS: [&str; 3] = ["table", Point::BATCH, "context"];
const VOCABULARY: usize = 4096;
const EPSILON: f64 = 1e-5;

/// The tokens that each hash takes: the latest two, or three.
const ORDERS: [usize; 4] = [2, 2, 3, 3];
const LONGEST: usize = 3;

/// Numbers in a row of the table, and in a token's state.
const ROW: usize = 32;
const WIDTH: usize = ROW * ORDERS.len();

pub(crate) struct Memory;

impl Workload for Memory {
    fn about(&self) -> About {
        let table = Flag::new("table", "Rows in the table of n-grams", "1024..4194304", &[]);
        let flags = vec![table, Flag::batch("64", &[64]), context_flag(16)];
        let summary = "Looks hashed n-grams up in a resident table, and gates them into each token";
        let mut about = About::new("memory", 1, "tokens", summary, flags);
        about.data = Some("random weights".to_owned());
        about.awkward = sizes::points(FLAGS, &[[1, 1, 1], [1031, 3, 5], [100_003, 67, 17]]);
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [rows, batch, context] = sizes::read(point, FLAGS)?;
        let mut b = Builder::new();
        let tokens = b.fresh("tokens", Int, &[batch, context])?;
        let multipliers = b.resident("multipliers", Int, &[LONGEST, ORDERS.len()])?;
        let table = b.resident("table", Float, &[rows, ROW])?;
        let embedding = b.resident("embedding", Float, &[VOCABULARY, WIDTH])?;
        let to_key = b.resident("key", Float, &[WIDTH, WIDTH])?;
        let to_value = b.resident("value", Float, &[WIDTH, WIDTH])?;

        let ids = hashes(&mut b, tokens, multipliers, rows)?;
        let found = b.gather(table, ids)?;
        let found = b.reshape(found, &[batch, context, WIDTH])?;
        let key = b.matmul(found, to_key)?;
        let value = b.matmul(found, to_value)?;
        let state = b.gather(embedding, tokens)?;
        let normed = b.rms_norm(state, EPSILON)?;
        let key = b.rms_norm(key, EPSILON)?;
        let agreement = b.mul(normed, key)?;
        let agreement = b.sum(agreement, 2)?;
        let agreement = b.scale(agreement, (WIDTH as f64).sqrt().recip())?;
        let gate = b.sigmoid(agreement)?;
        let recalled = b.mul(value, gate)?;
        let state = b.add(state, recalled)?;
        b.output("state", state)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let is_matrix = |port: &Port| ["key", "value"].contains(&&port.name[..]);
        let deviation = |port: &Port| if is_matrix(port) { weights::preserving(port) } else { 1.0 };
        let mut residents = weights::random(&self.program(point)?, deviation);
        for (at, multiplier) in residents[0].ints_mut().iter_mut().enumerate() {
            let counts = at / ORDERS.len() < ORDERS[at % ORDERS.len()];
            // Odd, and small enough that no sum wraps.
            *multiplier = if counts { (*multiplier as u64 >> 16 | 1) as i64 } else { 0 };
        }
        Ok(residents)
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        draw_tokens(&mut inputs[0], VOCABULARY, random);
    }

    fn items(&self, point: &Point) -> u64 {
        tokens_in_call(point)
    }
}

/// `[batch, context, hashes]`: the sum of the latest tokens, each times a multiplier, modulo `rows`.
/// Token 0 stands for those before a prompt.
fn hashes(
    b: &mut Builder,
    tokens: Value,
    multipliers: Value,
    rows: usize,
) -> Result<Value, ProgramError> {
    let batch = b.shape(tokens)[0];
    let context = b.shape(tokens)[1];
    let first = b.slice(tokens, 1, 0..1, 1)?;
    let mut sum = b.int(0)?;
    let before = b.broadcast(first, &[batch, LONGEST - 1])?;
    let before = b.mul(before, sum)?;
    let padded = b.concat(&[before, tokens], 1)?;
    let padded = b.reshape(padded, &[batch, context + LONGEST - 1, 1])?;
    for back in 0..LONGEST {
        let start = LONGEST - 1 - back;
        let earlier = b.slice(padded, 1, start..start + context, 1)?;
        let multiplier = b.slice(multipliers, 0, back..back + 1, 1)?;
        let term = b.mul(earlier, multiplier)?;
        sum = b.add(sum, term)?;
    }
    let rows = b.int(rows as i64)?;
    b.modulo(sum, rows)
}
