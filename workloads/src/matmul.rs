//! One square product: fresh rows by a resident matrix.

use overtake_array::DType::Float;
use overtake_array::{
    About, Array, Builder, Flag, Point, Program, SplitMix64, Workload, WorkloadError,
};

use crate::{sizes, weights};

const SIZE: &str = "size";

pub(crate) struct Matmul;

impl Workload for Matmul {
    fn about(&self) -> About {
        let size = Flag::new(SIZE, "Rows and columns of each matrix", "32..2048", &[512]);
        let summary = "Multiplies a fresh square matrix by a resident one";
        let mut about = About::new("matmul", 1, "rows", summary, vec![size]);
        about.data = Some("a random matrix".to_owned());
        about.awkward = sizes::points([SIZE], &[[1], [7], [68], [257], [1028]]);
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [size] = sizes::read(point, [SIZE])?;
        let mut b = Builder::new();
        let left = b.fresh("left", Float, &[size, size])?;
        let right = b.resident("right", Float, &[size, size])?;
        let product = b.matmul(left, right)?;
        b.output("product", product)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        Ok(weights::random(&self.program(point)?, weights::preserving))
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        random.fill_uniform(inputs[0].floats_mut(), 1.0);
    }

    fn items(&self, point: &Point) -> u64 {
        point.get(SIZE).unwrap_or(1)
    }
}
