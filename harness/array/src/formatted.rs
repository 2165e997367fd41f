//! Any workload in another precision, and unfused at the points that ask for that. A workload is
//! written once, in f32; its arrays are converted on their way.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use crate::{
    About, Array, DType, Picture, Point, Port, Precision, Program, Quiz, SplitMix64, Workload,
    WorkloadError,
};

pub struct Formatted {
    inner: Box<dyn Workload>,
    precision: Precision,
    /// The last batch that was drawn, as the workload made it.
    drawn: RefCell<Vec<Array>>,
}

impl Formatted {
    /// The setting in which a workload is told its precision, if that is not f32.
    pub const PRECISION: &str = "precision";

    pub fn new(inner: Box<dyn Workload>, precision: Precision) -> Self {
        Self { inner, precision, drawn: RefCell::default() }
    }
}

/// The type in which the workload makes and reads such an array.
fn plain(array: &Array) -> DType {
    array.dtype().in_program()
}

fn converted(array: &Array, dtype: DType) -> Result<Array, f64> {
    let mut result = Array::zeros(dtype, array.shape());
    result.convert_from(array).map(|()| result)
}

/// `None` if an f64 is beyond f32, as no right answer is that a workload scores or draws.
fn as_plain(arrays: &[Array]) -> Option<Vec<Array>> {
    arrays.iter().map(|array| converted(array, plain(array)).ok()).collect()
}

/// The arrays in their ports' types. They may go through the ports several times.
fn fitted(arrays: Vec<Array>, ports: &[Port]) -> Result<Vec<Array>, WorkloadError> {
    let each = arrays.into_iter().zip(ports.iter().cycle()).map(|(array, port)| {
        if array.dtype() != DType::Float || port.dtype == DType::Float {
            return Ok(array);
        }
        converted(&array, port.dtype).map_err(|x| {
            let Port { name, dtype, .. } = port;
            WorkloadError::Invalid(format!(
                "{name} holds {x:e}, which does not fit {dtype}; scale it down, or use a wider \
                 --precision"
            ))
        })
    });
    each.collect()
}

impl Workload for Formatted {
    fn about(&self) -> About {
        self.inner.about()
    }

    fn configure(&mut self, given: &BTreeMap<String, OsString>) -> Result<(), WorkloadError> {
        let mut given = given.clone();
        if !self.precision.is_usual() {
            given.insert(Self::PRECISION.to_owned(), self.precision.to_string().into());
        }
        self.inner.configure(&given)
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let program = self.inner.program(point)?.with_precision(self.precision)?;
        Ok(if point.get(Point::UNFUSED).is_some() { program.unfused() } else { program })
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        self.residents_from(point, 0)
    }

    fn common_residents(&self) -> usize {
        self.inner.common_residents()
    }

    fn residents_from(&self, point: &Point, first: usize) -> Result<Vec<Array>, WorkloadError> {
        fitted(self.inner.residents_from(point, first)?, &self.program(point)?.residents()[first..])
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        if inputs.iter().all(|array| array.dtype() == plain(array)) {
            return self.inner.draw(point, random, inputs);
        }
        let mut drawn = self.drawn.borrow_mut();
        if !drawn.iter().map(Array::shape).eq(inputs.iter().map(Array::shape)) {
            *drawn = inputs.iter().map(|array| Array::zeros(plain(array), array.shape())).collect();
        }
        self.inner.draw(point, random, &mut drawn);
        for (input, drawn) in inputs.iter_mut().zip(drawn.iter()) {
            input.convert_from(drawn).expect("a workload draws numbers that every precision holds");
        }
    }

    fn items(&self, point: &Point) -> u64 {
        self.inner.items(point)
    }

    fn quiz(&self) -> Option<Quiz> {
        let Quiz { point, inputs, mark } = self.inner.quiz()?;
        let inputs = fitted(inputs, &self.program(&point).ok()?.fresh()).ok()?;
        Some(Quiz::new(point, inputs, move |outputs| {
            as_plain(outputs).map(|outputs| mark(&outputs)).unwrap_or_default()
        }))
    }

    fn picture(&self, outputs: &[Array]) -> Option<Picture> {
        self.inner.picture(&as_plain(outputs)?)
    }

    fn residents_digest(&self, point: &Point) -> u64 {
        self.inner.residents_digest(point)
    }

    fn origins(&self, point: &Point) -> Vec<Vec<String>> {
        self.inner.origins(point)
    }

    fn notices(&self, point: &Point) -> Vec<String> {
        self.inner.notices(point)
    }

    fn write_driver(&self, point: &Point, folder: &Path) -> Result<(), WorkloadError> {
        self.inner.write_driver(point, folder)
    }

    fn rehearse(&self, point: &Point, rows: Option<&[Array]>) -> Result<(), WorkloadError> {
        self.inner.rehearse(point, rows)
    }
}
