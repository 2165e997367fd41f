//! A user's file of inputs, a row per item.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use overtake_array::{Array, Point, Port, Program, SplitMix64, Workload, text};
use overtake_files::{ArrayFile, Stored};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Refusal;

/// A file that repeats no more rows than this is refused for timing.
const HANDFUL: usize = 32;

/// So many are generated where the file holds only inputs without rows.
const GENERATED_ROWS: usize = 256;

/// A file's rows for each of a program's fresh inputs.
pub struct Inputs {
    arrays: Vec<Array>,
    /// By input: the axis of its rows, unless each call takes all of it.
    axes: Vec<Option<usize>>,
    /// The inputs that the file lacks.
    generated: Vec<String>,
    rows: usize,
    /// How messages name the file.
    label: String,
}

impl Inputs {
    /// The rows suit the workload at `point`, but for its batch; and with `any_length`, but for their
    /// length. A model's inputs that the file lacks are generated.
    pub fn read(
        path: &Path,
        workload: &dyn Workload,
        point: &Point,
        any_length: bool,
    ) -> Result<Self, Refusal> {
        let label = format!("--inputs {}", path.display());
        let refuse = |problem: String| Refusal(format!("{label}: {problem}"));
        let file = ArrayFile::open(path).map_err(refuse)?;
        let about = workload.about();
        let ports = workload.program(point)?.fresh();
        let axes: Vec<_> = ports.iter().map(|port| batch_axis(&about.batch_axes, port)).collect();
        let may_lack =
            about.model.is_some() && ports.iter().any(|port| file.get(&port.name).is_some());
        let given = ports.iter().zip(&axes).map(|(port, axis)| {
            // One array for one input needs no name: `savez` calls it arr_0.
            let only = || file.only().filter(|_| ports.len() == 1);
            match (file.get(&port.name).or_else(only), axis) {
                (Some(stored), Some(0)) => {
                    rows(stored?, port, any_length)?.read(port.dtype).map(Some)
                }
                (Some(stored), _) => fitting(stored?, port, *axis)?.read(port.dtype).map(Some),
                (None, _) if may_lack => Ok(None),
                (None, _) => Err(match &file.names()[..] {
                    [only] if only.is_empty() => {
                        format!("this workload takes {}; save them in an .npz", names(&ports))
                    }
                    held => format!(
                        "it holds {held:?}; save the arrays under the names {}",
                        names(&ports)
                    ),
                }),
            }
        });
        let given: Vec<Option<Array>> = given.collect::<Result<_, _>>().map_err(refuse)?;
        let counts = ports.iter().zip(&given).zip(&axes);
        let counts = counts.filter_map(|((port, array), axis)| {
            Some((port.clone(), array.as_ref()?.shape()[(*axis)?]))
        });
        let (cut, counts): (Vec<Port>, Vec<usize>) = counts.unzip();
        let is_any_cut = axes.iter().any(Option::is_some);
        let rows = counts.first().copied().unwrap_or(if is_any_cut { GENERATED_ROWS } else { 1 });
        if ports.is_empty() || counts.iter().any(|&count| count != rows) {
            return Err(refuse(format!(
                "{} need equally many rows, and have {counts:?}",
                names(&cut)
            )));
        }
        let lacking = ports.iter().zip(&given).filter(|(_, array)| array.is_none());
        let generated = lacking.map(|(port, _)| port.name.clone()).collect();
        let mut drawn = Drawn { workload, point, ports: &ports, batches: Vec::new() };
        let arrays = given.into_iter().zip(&axes).enumerate();
        let arrays = arrays
            .map(|(nth, (array, &axis))| array.unwrap_or_else(|| drawn.rows(nth, axis, rows)));
        Ok(Self { arrays: arrays.collect(), axes, generated, rows, label })
    }

    /// What the user should know of how the file was read.
    pub fn notice(&self) -> Option<String> {
        let names = self.generated.join(", ");
        (!names.is_empty()).then(|| format!("{} lacks {names}, so that is generated", self.label))
    }

    /// Refuses rows of another shape than `program` takes, and ids that none of its tables has.
    pub fn require_fit(&self, program: &Program) -> Result<(), Refusal> {
        let refuse = |problem: String| Err(Refusal(format!("{}: {problem}", self.label)));
        let ports = program.fresh();
        if ports.len() != self.arrays.len() {
            return refuse(format!("at one of these sizes the inputs are {}", names(&ports)));
        }
        for ((port, array), &axis) in ports.iter().zip(&self.arrays).zip(&self.axes) {
            if !suits(array.shape(), port, axis) {
                return refuse(misshapen(array.shape(), port, axis));
            }
            let Some(bound) = program.id_bound(port.value).filter(|_| port.dtype.is_int()) else {
                continue;
            };
            let mut ids = array.whole_numbers().enumerate();
            if let Some((at, id)) = ids.find(|(_, id)| !(0..bound as i64).contains(id)) {
                let length: usize = array.shape().iter().skip(1).product();
                let last = text::count(bound as u64 - 1);
                return refuse(format!(
                    "row {}, element {} is {id}, outside the vocabulary: {} takes ids from 0 to {last}",
                    at / length,
                    at % length,
                    port.name
                ));
            }
        }
        Ok(())
    }

    /// The last axis of the first input.
    pub fn row_length(&self) -> usize {
        self.arrays[0].shape().last().copied().unwrap_or(1)
    }

    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Fills `batch` with the file's `index`th batch of that size.
    pub fn copy_batch(&self, index: usize, batch: &mut [Array]) {
        for ((all, axis), part) in self.arrays.iter().zip(&self.axes).zip(batch) {
            match *axis {
                Some(axis) => part.copy_along(all, axis, index * part.shape()[axis]),
                None => part.bytes_mut().copy_from_slice(all.bytes()),
            }
        }
    }

    /// How many of its rows differ. `None` where a row is one number, which no engine could look up
    /// faster than compute.
    fn distinct_rows(&self) -> Option<usize> {
        let cut = || {
            self.arrays.iter().zip(&self.axes).filter_map(|(array, axis)| Some((array, (*axis)?)))
        };
        let hash = |row: usize| {
            let runs = cut().flat_map(|(array, axis)| array.runs(axis, row..row + 1));
            runs.fold(0, |hash, run| xxh3_64_with_seed(run, hash))
        };
        let has_rows = cut().any(|(array, _)| array.shape().len() > 1);
        has_rows.then(|| (0..self.rows).map(hash).collect::<HashSet<_>>().len())
    }

    /// The share of its rows that repeat an earlier one.
    pub(crate) fn recurring_share(&self) -> Option<f64> {
        Some(1.0 - self.distinct_rows()? as f64 / self.rows as f64)
    }

    /// Refuses a file that is a handful of rows over and over, whose answers an engine could remember.
    pub(crate) fn require_variety(&self) -> Result<(), Refusal> {
        match self.distinct_rows() {
            Some(distinct @ ..=HANDFUL) if self.rows >= 2 * distinct => Err(Refusal(format!(
                "{}: only {distinct} of its {} rows differ, so an engine could remember their \
                 answers; give more different rows",
                self.label,
                text::count(self.rows as u64)
            ))),
            _ => Ok(()),
        }
    }

    /// Identifies the contents in a record, which must not hold the file's path.
    pub(crate) fn fingerprint(&self) -> String {
        format!("{:032x}", crate::fresh::fingerprint(&self.arrays))
    }
}

/// The array as rows of the port's. A single item may come without its leading axis.
fn rows(stored: Stored, port: &Port, any_length: bool) -> Result<Stored, String> {
    let complaint = misshapen(stored.shape(), port, Some(0));
    let mut item = port.shape.get(1..).unwrap_or_default().to_vec();
    if let (Some(length), Some(&given_length @ 1..), true) =
        (item.last_mut(), stored.shape().last(), any_length)
    {
        *length = given_length;
    }
    let items = stored.count() / item.iter().product::<usize>();
    let is_flat = stored.shape().len() == 1 || stored.shape().first() == Some(&items);
    let stored = if is_flat { stored.preferring(&[&[items], &item[..]].concat()) } else { stored };
    match stored.shape().split_first() {
        Some((0, rest)) if rest == item => Err("it has no rows".to_owned()),
        Some((_, rest)) if rest == item => Ok(stored),
        _ if stored.shape() == item => Ok(stored.as_row()),
        _ => Err(complaint),
    }
}

fn batch_axis(axes: &BTreeMap<String, Option<usize>>, port: &Port) -> Option<usize> {
    axes.get(&port.name).copied().unwrap_or(Some(0))
}

/// Whether a shape is the port's, with any number of rows along `axis`.
fn suits(shape: &[usize], port: &Port, axis: Option<usize>) -> bool {
    let mut lengths = shape.iter().zip(&port.shape).enumerate();
    shape.len() == port.shape.len()
        && lengths.all(|(at, (has, needs))| has == needs || Some(at) == axis && *has > 0)
}

fn fitting(stored: Stored, port: &Port, axis: Option<usize>) -> Result<Stored, String> {
    if suits(stored.shape(), port, axis) {
        Ok(stored)
    } else {
        Err(misshapen(stored.shape(), port, axis))
    }
}

fn misshapen(shape: &[usize], port: &Port, axis: Option<usize>) -> String {
    let lengths = port.shape.iter().enumerate();
    let lengths =
        lengths.map(|(at, n)| if Some(at) == axis { "rows".to_owned() } else { n.to_string() });
    format!(
        "its shape is {shape:?}, and {} needs [{}]",
        port.name,
        Vec::from_iter(lengths).join(", ")
    )
}

/// Random batches of a workload, which are drawn as they are needed.
struct Drawn<'a> {
    workload: &'a dyn Workload,
    point: &'a Point,
    ports: &'a [Port],
    batches: Vec<Vec<Array>>,
}

impl Drawn<'_> {
    fn input(&mut self, batch: usize, nth: usize) -> &Array {
        while self.batches.len() <= batch {
            let mut arrays: Vec<Array> = self.ports.iter().map(Port::zeros).collect();
            self.workload.draw(
                self.point,
                &mut SplitMix64::new(self.batches.len() as u64),
                &mut arrays,
            );
            self.batches.push(arrays);
        }
        &self.batches[batch][nth]
    }

    /// The `nth` input, with so many rows along its axis.
    fn rows(&mut self, nth: usize, axis: Option<usize>, rows: usize) -> Array {
        let Some(axis) = axis else { return self.input(0, nth).clone() };
        let Port { dtype, mut shape, .. } = self.ports[nth].clone();
        let batch = std::mem::replace(&mut shape[axis], rows);
        let step = dtype.bytes(shape[axis + 1..].iter().product());
        let mut all = Array::zeros(dtype, &shape);
        for row in 0..rows {
            let runs = self.input(row / batch, nth).runs(axis, row % batch..row % batch + 1);
            for (line, run) in all.bytes_mut().chunks_mut(rows * step).zip(runs) {
                line[row * step..][..step].copy_from_slice(run);
            }
        }
        all
    }
}

fn names(ports: &[Port]) -> String {
    format!("{:?}", ports.iter().map(|port| &port.name).collect::<Vec<_>>())
}
