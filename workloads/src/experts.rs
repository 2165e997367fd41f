//! A mixture of experts. A router keeps each token's best two of sixteen; every expert computes, and
//! the gates choose.

use overtake_array::DType::Float;
use overtake_array::{
    About, Array, Builder, Flag, Point, Port, Program, SplitMix64, Workload, WorkloadError,
};

use crate::{sizes, weights};

const FLAGS: [&str; 2] = [Point::BATCH, "width"];
const EXPERTS: usize = 16;
const KEPT: usize = 2;

pub(crate) struct Experts;

impl Workload for Experts {
    fn about(&self) -> About {
        let width = Flag::new("width", "Numbers that stand for a token", "64", &[]);
        let summary = "Routes each token to two of sixteen small networks, and mixes their answers";
        let mut about =
            About::new("experts", 1, "tokens", summary, vec![Flag::batch("1..8192", &[]), width]);
        about.data = Some("random weights".to_owned());
        about.awkward = sizes::points(FLAGS, &[[1, 64], [7, 13], [1031, 64]]);
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [batch, width] = sizes::read(point, FLAGS)?;
        let hidden = 2 * width;
        let mut b = Builder::new();
        let tokens = b.fresh("tokens", Float, &[batch, width])?;
        let router = b.resident("router", Float, &[width, EXPERTS])?;
        // The experts lie side by side, so that each of their layers is one product.
        let up = b.resident("up", Float, &[width, EXPERTS * hidden])?;
        let down = b.resident("down", Float, &[EXPERTS * hidden, width])?;

        let scores = b.matmul(tokens, router)?;
        let (ids, best) = b.top_k(scores, KEPT)?;
        let shares = b.softmax(best)?;
        let shares = b.reshape(shares, &[batch, KEPT, 1])?;
        let chosen = b.one_hot(ids, EXPERTS)?;
        let gates = b.mul(chosen, shares)?;
        let gates = b.sum(gates, 1)?;
        let gates = b.reshape(gates, &[batch, EXPERTS, 1])?;

        let inner = b.matmul(tokens, up)?;
        let inner = b.reshape(inner, &[batch, EXPERTS, hidden])?;
        let inner = b.relu(inner)?;
        let inner = b.mul(inner, gates)?;
        let inner = b.reshape(inner, &[batch, EXPERTS * hidden])?;
        let mixed = b.matmul(inner, down)?;
        b.output("mixed", mixed)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        // Only one expert's share of `down` counts at a time.
        let share = |port: &Port| if port.name == "down" { EXPERTS as f32 } else { 1.0 };
        Ok(weights::random(&self.program(point)?, |port| {
            weights::preserving(port) * share(port).sqrt()
        }))
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        random.fill_uniform(inputs[0].floats_mut(), 3f32.sqrt());
    }
}
