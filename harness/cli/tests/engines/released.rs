//! A user's program, written against the documented API of commit 757c3e1. It must build and pass
//! as it is in every later release, so never edit it to follow a change.

use std::error::Error;

use overtake_array::{
    About, Array, Builder, DType, DeviceKind, Engine, EngineError, Flag, HostMemory, Identity,
    Point, Precision, Program, Quiz, Schedule, Score, Session, SplitMix64, Workload, WorkloadError,
};
use overtake_baselines::{Blas, Evaluator};
use overtake_opencl::{Facts, OpenCl};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// relu(x · w), and the gradient of its sum by x.
struct Layer;

impl Workload for Layer {
    fn about(&self) -> About {
        About::new("layer", 1, "rows", "One layer", vec![Flag::batch("1..64", &[])])
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let mut builder = Builder::new();
        let x = builder.fresh("x", DType::Float, &[point.batch() as usize, 2])?;
        let weights = builder.resident("w", DType::Float, &[2, 2])?;
        let product = builder.matmul(x, weights)?;
        let y = builder.relu(product)?;
        let by_row = builder.sum(y, 1)?;
        let total = builder.sum(by_row, 0)?;
        let slopes = builder.gradients(total, &[x])?;
        builder.output("y", y)?;
        builder.output("slopes", slopes[0])?;
        Ok(builder.finish()?)
    }

    fn residents(&self, _: &Point) -> Result<Vec<Array>, WorkloadError> {
        Ok(vec![Array::from_floats(&[2, 2], &[1.0, -2.0, 3.0, 4.0])])
    }

    fn draw(&self, _: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        random.fill_uniform(inputs[0].floats_mut(), 1.0);
    }
}

/// An engine with only the methods that were required, on top of another.
struct Wrapper(Blas);

struct Wrapped(Box<dyn Session>);

impl Engine for Wrapper {
    fn identity(&self) -> Identity {
        let mut identity = Identity::default();
        identity.library = "mine".to_owned();
        identity
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        self.0.host_bytes(program)
    }

    fn open(
        &mut self,
        program: &Program,
        residents: &[&[u8]],
        schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        Ok(Box::new(Wrapped(self.0.open(program, residents, schedule)?)))
    }
}

impl Session for Wrapped {
    fn input(&mut self, index: usize) -> &mut [u8] {
        self.0.input(index)
    }

    fn output(&mut self, index: usize) -> &mut [u8] {
        self.0.output(index)
    }

    fn call(&mut self) -> Result<(), EngineError> {
        self.0.call()
    }

    fn reset(&mut self, residents: &[&[u8]]) -> Result<(), EngineError> {
        self.0.reset(residents)
    }
}

fn engines() -> Outcome<Vec<Box<dyn Engine>>> {
    let devices: Vec<Facts> = overtake_opencl::devices()?;
    let index = devices.iter().position(|facts| facts.kind == DeviceKind::Gpu).unwrap_or(0);
    let opencl = OpenCl::new(index, HostMemory::Pinned)?;
    assert_eq!(opencl.identity().device.ok_or("no device")?.name, devices[index].name);
    Ok(vec![
        Box::new(Evaluator::default()),
        Box::new(Blas::default()),
        Box::new(opencl),
        Box::new(Wrapper(Blas::default())),
    ])
}

fn call(
    engine: &mut dyn Engine,
    workload: &dyn Workload,
    point: &Point,
    input: &Array,
) -> Outcome<Vec<Array>> {
    let program = workload.program(point)?;
    assert_eq!(program.precision(), Precision::F32);
    assert!(engine.host_bytes(&program)? >= program.cost().fresh_bytes);
    let residents = workload.residents(point)?;
    let bytes: Vec<&[u8]> = residents.iter().map(Array::bytes).collect();
    let schedule = engine.schedules(&program).remove(0);
    let mut session = engine.open(&program, &bytes, &schedule)?;
    session.input(0).copy_from_slice(input.bytes());
    session.call()?;
    let ports = program.outputs().into_iter().enumerate();
    Ok(ports
        .map(|(nth, port)| Array::from_bytes(port.dtype, &port.shape, session.output(nth)))
        .collect())
}

#[test]
fn a_users_workload_runs_on_each_engine() -> Outcome {
    let point = Point::default().with(Point::BATCH, 2);
    let x = Array::from_floats(&[2, 2], &[1.0, 1.0, 2.0, 0.5]);
    for mut engine in engines()? {
        let outputs = call(&mut *engine, &Layer, &point, &x)?;
        assert_eq!(outputs[0].floats(), [4.0, 2.0, 3.5, 0.0]);
        assert_eq!(outputs[1].floats(), [-1.0, 7.0, 1.0, 3.0]);
    }
    Ok(())
}

#[test]
fn a_built_in_workload_scores_itself() -> Outcome {
    let all = overtake_workloads::all();
    let workload =
        all.iter().find(|each| each.about().name == "world-model").ok_or("it is gone")?;
    let Quiz { point, inputs, mark, .. } = workload.quiz().ok_or("it has no score")?;
    for mut engine in engines()? {
        let Score { right, of, .. } =
            mark(&call(&mut *engine, &**workload, &point, &inputs[0])?)[0];
        assert_eq!((right, of), (1897, 1936));
    }
    Ok(())
}
