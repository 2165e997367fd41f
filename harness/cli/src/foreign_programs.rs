//! Another binary's own programs for a workload, so that the gate sees a change to them too. That
//! binary is asked to evaluate each point on an engine that only writes down what it is given.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use overtake_array::{
    About, Array, Engine, EngineError, Identity, Point, Port, Program, Schedule, Session,
    SplitMix64, Workload, WorkloadError,
};
use overtake_baselines::Evaluator;
use overtake_measure::Refusal;

use crate::{engines, output};

/// A workload of this binary's, with another's programs where they take and give the same arrays.
pub struct Foreign<'a> {
    ours: &'a dyn Workload,
    programs: BTreeMap<Point, Program>,
    name: String,
}

impl<'a> Foreign<'a> {
    /// `name` is the workload as it is typed. Without one, or where `binary` does not know it, the
    /// programs are this binary's.
    pub fn new(
        workload: &'a dyn Workload,
        name: Option<&str>,
        points: &[Point],
        binary: &Path,
    ) -> Result<Self, Refusal> {
        let mut programs = BTreeMap::new();
        for (name, point) in points.iter().filter_map(|point| Some((name?, point))) {
            let ours = workload.program(point)?;
            match program_of(binary, name, point, &ours)? {
                Some(theirs) if ports(&theirs) == ports(&ours) => {
                    programs.insert(point.clone(), theirs);
                }
                Some(_) => output::notice(&format!(
                    "{name} at {point} has other arrays in {}, which so runs this binary's program",
                    binary.display()
                )),
                None => {}
            }
        }
        Ok(Self { ours: workload, programs, name: workload.about().name })
    }

    /// An older file is recorded under the newer one's name, so that their cells meet.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }
}

fn ports(program: &Program) -> impl PartialEq + use<> {
    let kinds =
        |ports: Vec<Port>| ports.into_iter().map(|p| (p.dtype, p.shape)).collect::<Vec<_>>();
    [program.fresh(), program.residents(), program.outputs()].map(kinds)
}

fn program_of(
    binary: &Path,
    name: &str,
    point: &Point,
    ours: &Program,
) -> Result<Option<Program>, Refusal> {
    let refuse = |error: String| Refusal(format!("cannot ask for {name}'s program: {error}"));
    let file = tempfile::NamedTempFile::new().map_err(|error| refuse(error.to_string()))?;
    let this_binary = engines::own_binary()?;
    let words = [
        &this_binary.to_string_lossy(),
        "worker",
        "recorder",
        "--to",
        &file.path().to_string_lossy(),
    ];
    let recorder = shlex::try_join(words).map_err(|error| refuse(error.to_string()))?;
    let mut eval = Command::new(binary);
    eval.args([
        "eval",
        name,
        "--engine",
        "recorder",
        "--engine-command",
        &format!("recorder={recorder}"),
    ]);
    eval.args(["--precision", &ours.precision().to_string()]);
    eval.args(point.iter().flat_map(|(flag, size)| [format!("--{flag}"), size.to_string()]));
    eval.stdin(Stdio::null()).output().map_err(|error| refuse(error.to_string()))?;
    Ok(serde_json::from_reader(std::io::BufReader::new(file)).ok())
}

impl Workload for Foreign<'_> {
    fn about(&self) -> About {
        let mut about = self.ours.about();
        about.name.clone_from(&self.name);
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        self.programs.get(point).cloned().map_or_else(|| self.ours.program(point), Ok)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        self.ours.residents(point)
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        self.ours.draw(point, random, inputs);
    }

    fn items(&self, point: &Point) -> u64 {
        self.ours.items(point)
    }

    fn residents_digest(&self, point: &Point) -> u64 {
        self.ours.residents_digest(point)
    }

    fn write_driver(&self, point: &Point, folder: &Path) -> Result<(), WorkloadError> {
        self.ours.write_driver(point, folder)
    }

    fn rehearse(&self, point: &Point, rows: Option<&[Array]>) -> Result<(), WorkloadError> {
        self.ours.rehearse(point, rows)
    }
}

/// Writes the first program that it is shown to a file, and runs nothing.
pub struct ProgramRecorder(pub PathBuf);

impl Engine for ProgramRecorder {
    fn identity(&self) -> Identity {
        Evaluator::default().identity()
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        let failed = |error: String| EngineError::Failed(error);
        let json = serde_json::to_vec(program).map_err(|error| failed(error.to_string()))?;
        std::fs::write(&self.0, json).map_err(|error| failed(error.to_string()))?;
        Err(failed("the program is written down".to_owned()))
    }

    fn schedules(&self, _program: &Program) -> Vec<Schedule> {
        Vec::new()
    }

    fn open(
        &mut self,
        _program: &Program,
        _residents: &[&[u8]],
        _schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        Err(EngineError::Failed("a recorder runs nothing".to_owned()))
    }
}
