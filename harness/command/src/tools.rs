//! X_eTaL's own tools as commands. The flags and the formats are those of X_eTaL-gpu's command line.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use overtake_array::{
    DType, DeviceKind, Driver, EngineError, EngineRole, Precision, Program, Split,
};
use overtake_files::parse_text;
use serde::{Deserialize, Serialize};

use crate::process::{Invocation, quoted};
use crate::session::{ArrayFile, Files, Format};
use crate::{Card, Definition, failure};

/// Of a listing of devices, or of a lowered program with its weights as text.
const MOST_BYTES: u64 = 1 << 32;

/// A longer constant is bound from a binary file, so that no call parses it.
const LONGEST_CONSTANT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tool {
    Xetal,
    XetalGpu,
    XetalGpuMojo,
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::Xetal, Self::XetalGpu, Self::XetalGpuMojo];

    pub fn named(engine: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == engine)
    }

    /// As an engine.
    pub fn name(self) -> &'static str {
        match self {
            Self::Xetal => "xetal",
            Self::XetalGpu => "xetal-gpu",
            Self::XetalGpuMojo => "xetal-gpu-mojo",
        }
    }

    /// What is looked for on the path.
    pub fn program(self) -> &'static str {
        if self.is_on_device() { Self::XetalGpu } else { Self::Xetal }.name()
    }

    pub fn is_on_device(self) -> bool {
        self != Self::Xetal
    }

    pub fn role(self) -> EngineRole {
        if self.is_on_device() { EngineRole::Device } else { EngineRole::Reference }
    }

    /// The device that it will run on, as it numbers and names its devices itself.
    pub(crate) fn find_card(self, definition: &Definition) -> Result<Option<Card>, EngineError> {
        if !self.is_on_device() {
            return Ok(None);
        }
        let invocation = invocation(definition, &["devices"], None)?;
        let said = invocation.run(MOST_BYTES)?;
        let listing = String::from_utf8_lossy(&said.output);
        let ours = definition.card.as_ref();
        let found = match self {
            Self::XetalGpuMojo => mojo_card(&listing, ours),
            _ => ours.and_then(|ours| opencl_card(&listing, ours)),
        };
        let wanted =
            ours.filter(|_| self == Self::XetalGpu).map_or("Mojo device", |card| &card.name);
        let absent = || {
            format!(
                "it lists no {wanted}. It printed {}",
                quoted(&(listing.to_string() + &said.errors))
            )
        };
        found.map(Some).ok_or_else(|| invocation.failure(&absent()))
    }

    /// The command for each call. `driver` has the program in X_eTaL, and `folder` is the session's own.
    pub(crate) fn prepare(
        self,
        definition: &Definition,
        program: &Program,
        driver: &Path,
        folder: &Path,
    ) -> Result<(Invocation, Files), EngineError> {
        let file = |index, path, format| ArrayFile { path, format, arrays: vec![index] };
        let as_text = |index| file(index, driver.join(Driver::file(index)), Format::Text);
        let fresh = program.fresh();
        let further = definition.template.plain_words().into_iter().skip(1).map(OsString::from);
        if self == Self::Xetal {
            let mut run = invocation(definition, &["run"], Some(driver))?;
            run.words.extend(further.chain([Driver::PROGRAM.into()]));
            let inputs = (0..fresh.len()).map(as_text).collect();
            return Ok((run, Files { inputs, ..Files::default() }));
        }

        // The lowering reads each input as a constant, so any numbers will do for now.
        for (index, port) in fresh.iter().enumerate() {
            let mut ones = overtake_array::Array::zeros(DType::Int, &port.shape);
            ones.ints_mut().fill(1);
            as_text(index).write(&[(&port.name, &ones)])?;
        }
        let lower = invocation(definition, &["lower", Driver::PROGRAM], Some(driver))?;
        let said = lower.run(MOST_BYTES)?;
        // What xetal computes for it would be constant, and outside every call's clock.
        if let Some(line) = said.errors.lines().find(|line| line.starts_with("evaluated by xetal"))
        {
            return Err(
                lower.failure(&format!("it cannot lower all of the call: {}", quoted(line)))
            );
        }
        let mut run = invocation(definition, &["run"], None)?;
        let lowered = folder.join("program.xir");
        let device = match (self, &definition.card) {
            (Self::XetalGpu, Some(card)) => format!("opencl:{}", card.index),
            _ => "mojo".to_owned(),
        };
        let float = if program.precision() == Precision::F64 { "f64" } else { "f32" };
        run.words.push(lowered.clone().into());
        run.words.extend(["--device", &device, "--float", float, "--time"].map(OsString::from));

        let mut files = Files::default();
        let mut text = String::new();
        for line in String::from_utf8_lossy(&said.output).lines() {
            let constant = Constant::parse(line);
            let index = |c: &Constant<'_>| (0..fresh.len()).find(|&at| Driver::input(at) == c.name);
            let is_bound = |c: &Constant<'_>| index(c).is_some() || c.is_long();
            let Some(constant) = constant.filter(is_bound) else {
                text += &format!("{line}\n");
                continue;
            };
            text += &format!("%{} = input {}\n", constant.name, constant.typed);
            let path = folder.join(format!("{}.xta", constant.name));
            let bound = match index(&constant) {
                // The driver reads Ints as Floats, and only text is bound across types.
                Some(index) if fresh[index].dtype == DType::Int => {
                    file(index, path.with_extension("txt"), Format::Text)
                }
                index => file(index.unwrap_or(0), path, Format::Xta),
            };
            let mut binding = OsString::from(format!("{}=@", constant.name));
            binding.push(&bound.path);
            run.words.extend(["--bind".into(), binding]);
            match index(&constant) {
                Some(_) => files.inputs.push(bound),
                None => bound
                    .write(&[(constant.name, &constant.array().map_err(|e| lower.failure(&e))?)])?,
            }
        }
        if files.inputs.len() < fresh.len() {
            let problem = format!("it gave no constant for an input. It printed {}", quoted(&text));
            return Err(lower.failure(&problem));
        }
        std::fs::write(lowered, text).map_err(failure)?;
        run.words.extend(further);
        Ok((run, files))
    }
}

/// The tool, run in a driver's folder if there is one. It must find the libraries that the source does.
fn invocation(
    definition: &Definition,
    words: &[&str],
    driver: Option<&Path>,
) -> Result<Invocation, EngineError> {
    let program = definition.template.plain_words().swap_remove(0);
    let program = match program.contains('/') {
        true => std::path::absolute(program).map_err(failure)?.into(),
        false => OsString::from(program),
    };
    let source = overtake_worker::source_file().unwrap_or_default();
    let search = std::env::var_os("XETAL_PATH").unwrap_or_default();
    let folders =
        source.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&search));
    let search =
        std::env::join_paths(folders.filter_map(|folder| std::path::absolute(folder).ok()));
    Ok(Invocation {
        words: [program].into_iter().chain(words.iter().map(OsString::from)).collect(),
        directory: driver.map(Path::to_owned),
        environment: vec![("XETAL_PATH", search.map_err(failure)?)],
    })
}

/// A line such as `opencl:0  Apple M1 Max (GPU, ...`. Among twins, the one at our own place.
fn opencl_card(listing: &str, ours: &Card) -> Option<Card> {
    let lines = listing.lines().filter_map(|line| line.strip_prefix("opencl:")?.split_once(' '));
    let alike =
        lines.filter(|(_, rest)| rest.trim_start().starts_with(&format!("{} (", ours.name)));
    let indices = alike.filter_map(|(index, _)| index.parse().ok());
    Some(Card { index: indices.min_by_key(|&index: &usize| index != ours.index)?, ..ours.clone() })
}

/// A line such as `mojo  api=cuda ...`. Mojo chooses its own device, which may not be the run's.
fn mojo_card(listing: &str, ours: Option<&Card>) -> Option<Card> {
    let facts = listing.lines().find_map(|line| line.strip_prefix("mojo "))?.trim();
    let kind = if facts.starts_with("api=cpu") { DeviceKind::Cpu } else { DeviceKind::Gpu };
    let same = ours.filter(|ours| facts.contains(&ours.name)).cloned();
    Some(same.unwrap_or(Card { index: 0, name: facts.to_owned(), kind }))
}

/// A line of XIR such as `%w = const f64 [2 2] 1.0 0.0 0.0 1.0`.
struct Constant<'a> {
    name: &'a str,
    /// The type and the shape.
    typed: &'a str,
    items: &'a str,
}

impl<'a> Constant<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (name, rest) = line.strip_prefix('%')?.split_once(" = const ")?;
        let (typed, items) = rest.split_at(rest.find(']')? + 1);
        Some(Self { name, typed, items })
    }

    fn dtype(&self) -> Option<DType> {
        match self.typed.split(' ').next()? {
            "f64" => Some(DType::Double),
            "i64" => Some(DType::Int),
            _ => None,
        }
    }

    fn is_long(&self) -> bool {
        self.dtype().is_some() && self.items.split_whitespace().nth(LONGEST_CONSTANT).is_some()
    }

    fn array(&self) -> Result<overtake_array::Array, String> {
        let shape = self.typed.split(['[', ' ', ']']).filter_map(|length| length.parse().ok());
        let stored = parse_text(self.items)?.preferring(&shape.collect::<Vec<_>>());
        stored.read(self.dtype().unwrap_or(DType::Double))
    }
}

/// From the line that `--time` prints. All else that the process did is the fourth part.
pub(crate) fn phases(errors: &str, whole: Duration) -> Option<Split> {
    let line = errors.lines().find(|line| line.starts_with("repeat 1 "))?;
    let phase = |name: &str| {
        let mut parts = line.split([':', ',']).filter_map(|part| part.trim().strip_prefix(name));
        let milliseconds: f64 =
            parts.find_map(|part| part.split_once(" ms")?.0.trim().parse().ok())?;
        Some((milliseconds * 1e6).round() as u64)
    };
    let kernel = phase("kernels")?;
    let upload = phase("upload").unwrap_or(0);
    let readback = phase("download").unwrap_or(0);
    let other = (whole.as_nanos() as u64)
        .checked_sub(upload.checked_add(kernel)?.checked_add(readback)?)?;
    Some([upload + other, kernel + other, readback + other, other].into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_lines_of_times_give_phases() {
        let opencl = "repeat 1 time: setup 5.000 ms, upload 0.250 ms, kernels 1.500 ms (device), \
                      launches 1.700 ms (host), download 0.125 ms, total 7.200 ms";
        let mojo = "repeat 1 mojo time (api=metal, name=M1): build 9.000 ms, kernels 2.000 ms (device \
                    intervals), run 4.000 ms (context, uploads, kernels and downloads), total 9.900 ms";
        let parts = |line, whole| {
            let split = phases(&format!("a warning\n{line}\n"), Duration::from_millis(whole))?;
            let other = split.launch;
            Some([split.upload - other, split.kernel - other, split.readback - other, other])
        };
        assert_eq!(parts(opencl, 10), Some([250_000, 1_500_000, 125_000, 8_125_000]));
        assert_eq!(parts(mojo, 10), Some([0, 2_000_000, 0, 8_000_000]));
        assert_eq!(parts(opencl, 1), None, "its phases cannot outlast it");
        assert_eq!(parts("total 3 ms", 10), None);
    }

    #[test]
    fn a_card_is_found_by_its_name() {
        let listing = "opencl:0  GTX 1060 6GB (GPU, N; 1.2)\nopencl:1  GTX 1060 (GPU, N; 1.2)\n\
                       opencl:2  GTX 1060 (GPU, N; 1.2)\nmojo  api=cuda name=GTX 1060\n";
        let ours = |index, name: &str| Card { index, name: name.to_owned(), kind: DeviceKind::Gpu };
        let index = |card| opencl_card(listing, &card).map(|found| found.index);
        assert_eq!(
            [ours(0, "GTX 1060"), ours(2, "GTX 1060"), ours(0, "K4200")].map(index),
            [Some(1), Some(2), None]
        );
        let name = |card| mojo_card(listing, Some(&card)).map(|found| found.name);
        assert_eq!(name(ours(0, "GTX 1060")).as_deref(), Some("GTX 1060"));
        assert_eq!(name(ours(0, "K4200")).as_deref(), Some("api=cuda name=GTX 1060"));
    }
}
