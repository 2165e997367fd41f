//! The small operations: a few steps on each number, so that moving it costs more than computing it.
//! The shapes are those of Software Wrighter's X_eTaL-gpu.

use overtake_array::DType::Float;
use overtake_array::{
    About, Array, Builder, Flag, Point, Program, ProgramError, SplitMix64, Value, Workload,
    WorkloadError,
};

use crate::{sizes, weights};

#[derive(Clone, Copy)]
pub(crate) struct Small {
    name: &'static str,
    summary: &'static str,
    /// The shape of one row of the batch, and the landmark of the sweep.
    row: &'static [usize],
    batches: (&'static str, u64),
    /// Takes the fresh input `x`.
    body: fn(&mut Builder, Value) -> Result<Value, ProgramError>,
    /// Whether the result is a total of all the numbers.
    totals: bool,
}

const NUMBERS: Small = Small {
    name: "",
    summary: "",
    row: &[],
    batches: ("1000..8388608", 1_000_000),
    body: |_, x| Ok(x),
    totals: false,
};

pub(crate) const ALL: [Small; 7] = [
    Small {
        name: "saxpy",
        summary: "Adds a multiple of one fresh vector to another",
        body: |b, x| {
            let y = b.fresh("y", Float, &[b.shape(x)[0]])?;
            let scaled = b.scale(x, 2.5)?;
            b.add(scaled, y)
        },
        ..NUMBERS
    },
    Small {
        name: "sum",
        summary: "Adds up a fresh vector",
        body: |b, x| b.sum(x, 0),
        totals: true,
        ..NUMBERS
    },
    Small {
        name: "pipeline",
        summary: "Adds up relu(x + x·w), for a fresh vector x and a resident w",
        body: |b, x| {
            let w = b.resident("w", Float, &[b.shape(x)[0]])?;
            let scaled = b.mul(x, w)?;
            let shifted = b.add(x, scaled)?;
            let kept = b.relu(shifted)?;
            b.sum(kept, 0)
        },
        totals: true,
        ..NUMBERS
    },
    Small {
        name: "chain",
        summary: "Takes a vector through three elementwise stages; --no-fuse shows what fusing buys",
        body: |b, x| {
            let doubled = b.scale(x, 2.0)?;
            let shifted = b.shift(doubled, 0.5)?;
            let zero = b.float(0.0)?;
            let positive = b.less(zero, shifted)?;
            b.select(positive, shifted, zero)
        },
        ..NUMBERS
    },
    Small {
        name: "dense",
        summary: "Takes rows of 16 through one dense layer of 16, with a ReLU",
        row: &[16],
        batches: ("64..524288", 1024),
        body: |b, x| {
            let w = b.resident("w", Float, &[16, 16])?;
            let bias = b.resident("bias", Float, &[16])?;
            let y = b.dense(x, w, bias)?;
            b.relu(y)
        },
        totals: false,
    },
    Small {
        name: "inner",
        summary: "Takes the inner products of rows of 1,352 with ten resident vectors",
        row: &[1352],
        batches: ("1..8192", 1),
        body: |b, x| {
            let w = b.resident("w", Float, &[1352, 10])?;
            b.matmul(x, w)
        },
        totals: false,
    },
    Small {
        name: "softmax",
        summary: "Takes the softmax of rows of 64",
        row: &[64],
        batches: ("16..131072", 1000),
        body: |b, x| b.softmax(x),
        totals: false,
    },
];

impl Workload for Small {
    fn about(&self) -> About {
        let (unit, last) =
            if self.row.is_empty() { ("numbers", 1_000_003) } else { ("rows", 1031) };
        let batch = Flag::batch(self.batches.0, &[self.batches.1]);
        let mut about = About::new(self.name, 1, unit, self.summary, vec![batch]);
        about.awkward = sizes::batches(&[1, if self.row.is_empty() { 1031 } else { 7 }, last]);
        let has_weights = self.program(&about.awkward[0]).is_ok_and(|p| !p.residents().is_empty());
        about.data = has_weights.then(|| "random weights".to_owned());
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let mut b = Builder::new();
        let x = b.fresh("x", Float, &[&sizes::read(point, [Point::BATCH])?, self.row].concat())?;
        let result = (self.body)(&mut b, x)?;
        b.output("result", result)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let deviation = |port: &_| if self.totals { 1.0 } else { weights::preserving(port) };
        Ok(weights::random(&self.program(point)?, deviation))
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        inputs.iter_mut().for_each(|input| random.fill_uniform(input.floats_mut(), 1.0));
        if self.totals {
            // The total then does not cancel, fits a half, and differs from one batch to the next.
            let scale = (0.25 + 0.5 * random.uniform() as f32) / (point.batch() as f32).sqrt();
            inputs[0].floats_mut().iter_mut().for_each(|x| *x = (*x + 1.0) * scale);
        }
    }
}
