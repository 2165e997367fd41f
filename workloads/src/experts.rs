//! A mixture of experts, in which a router keeps each token's best two. In the dense form every expert
//! computes, and the gates choose. In the sparse form only the chosen ones compute. Both have the same
//! weights, and give the same answers.

use overtake_array::DType::Float;
use overtake_array::{
    About, Array, Builder, Flag, Point, Port, Program, ProgramError, SplitMix64, Value, Workload,
    WorkloadError,
};

use crate::{sizes, weights};

const FLAGS: [&str; 3] = [Point::BATCH, "width", "experts"];
const USUAL_EXPERTS: u64 = 16;
const KEPT: usize = 2;

/// A device has a work-group for each, which looks at every token's choices.
const MOST_EXPERTS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Experts {
    Dense,
    Sparse,
}

impl Workload for Experts {
    fn about(&self) -> About {
        let width = Flag::new("width", "Numbers that stand for a token", "64", &[]);
        let experts = |default| Flag::new("experts", "Networks to choose among", default, &[]);
        let mut about = match self {
            Self::Dense => {
                let summary =
                    "Routes each token to two of sixteen small networks, and mixes their answers";
                let flags = vec![Flag::batch("1..8192", &[]), width, experts("")];
                let mut about = About::new("experts", 1, "tokens", summary, flags);
                about.awkward = sizes::points(FLAGS, &[[1, 64, 0], [7, 13, 0], [1031, 64, 0]]);
                about
            }
            Self::Sparse => {
                let summary =
                    "Gives the answers of experts, with only the chosen networks computing";
                let batch = Flag::batch("1,8,64,512,4096", &[]);
                let flags = vec![batch, width, experts("4,16,64")];
                let mut about = About::new("sparse-experts", 1, "tokens", summary, flags);
                about.awkward = sizes::points(FLAGS, &[[7, 13, 67], [1031, 64, 5]]);
                about.has_dense_form = true;
                about
            }
        };
        about.data = Some("random weights".to_owned());
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [batch, width] = sizes::read(point, [Point::BATCH, "width"])?;
        let experts = count(point);
        if !(KEPT..=MOST_EXPERTS).contains(&experts) {
            let problem = format!("--experts {experts}: give from {KEPT} to {MOST_EXPERTS}");
            return Err(WorkloadError::Invalid(problem));
        }
        let hidden = 2 * width;
        let mut b = Builder::new();
        let tokens = b.fresh("tokens", Float, &[batch, width])?;
        let router = b.resident("router", Float, &[width, experts])?;
        // The experts lie side by side, so that in the dense form each of their layers is one product.
        let up = b.resident("up", Float, &[width, experts * hidden])?;
        let down = b.resident("down", Float, &[experts * hidden, width])?;

        let scores = b.matmul(tokens, router)?;
        let (ids, best) = b.top_k(scores, KEPT)?;
        let shares = b.softmax(best)?;
        let shares = b.reshape(shares, &[batch, KEPT, 1])?;
        let routed = Routed { tokens, ids, shares, up, down, batch, width, hidden, experts };
        let is_sparse = *self == Self::Sparse && point.get(Point::DENSE_FORM).is_none();
        let mixed = if is_sparse { routed.sparse(&mut b) } else { routed.dense(&mut b) }?;
        b.output("mixed", mixed)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        // Only one expert's share of `down` counts at a time.
        let share = |port: &Port| if port.name == "down" { count(point) as f32 } else { 1.0 };
        Ok(weights::random(&self.program(point)?, |port| {
            weights::preserving(port) * share(port).sqrt()
        }))
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        random.fill_uniform(inputs[0].floats_mut(), 3f32.sqrt());
    }
}

fn count(point: &Point) -> usize {
    point.get("experts").unwrap_or(USUAL_EXPERTS) as usize
}

/// Some tokens, each with the `ids` of its experts and their `shares` of its answer.
struct Routed {
    tokens: Value,
    ids: Value,
    shares: Value,
    up: Value,
    down: Value,
    batch: usize,
    width: usize,
    hidden: usize,
    experts: usize,
}

impl Routed {
    fn dense(&self, b: &mut Builder) -> Result<Value, ProgramError> {
        let &Self { batch, hidden, experts, .. } = self;
        let chosen = b.one_hot(self.ids, experts)?;
        let gates = b.mul(chosen, self.shares)?;
        let gates = b.sum(gates, 1)?;
        let gates = b.reshape(gates, &[batch, experts, 1])?;

        let inner = b.matmul(self.tokens, self.up)?;
        let inner = b.reshape(inner, &[batch, experts, hidden])?;
        let inner = b.relu(inner)?;
        let inner = b.mul(inner, gates)?;
        let inner = b.reshape(inner, &[batch, experts * hidden])?;
        b.matmul(inner, self.down)
    }

    fn sparse(&self, b: &mut Builder) -> Result<Value, ProgramError> {
        let &Self { batch, width, hidden, experts, .. } = self;
        let up = b.reshape(self.up, &[width, experts, hidden])?;
        let up = b.transpose(up, &[1, 0, 2])?;
        let down = b.reshape(self.down, &[experts, hidden, width])?;
        let tokens = b.reshape(self.tokens, &[batch, 1, width])?;
        let tokens = b.broadcast(tokens, &[batch, KEPT, width])?;

        let inner = b.gather_matmul(tokens, up, self.ids)?;
        let inner = b.relu(inner)?;
        let answers = b.gather_matmul(inner, down, self.ids)?;
        let weighted = b.mul(answers, self.shares)?;
        let mixed = b.sum(weighted, 1)?;
        b.reshape(mixed, &[batch, width])
    }
}
