//! What the command line says of a program's arrays: `x=f32[batch,432]` and `w=weights.npy`.

use std::path::PathBuf;
use std::str::FromStr;

use overtake_array::{Array, DType, Point, Precision, SplitMix64, text};
use overtake_files::{ArrayFile, Stored};

use crate::onnx::flag_name;

const FORM: &str = "write a type and a shape, as in f32[batch,432] or i64[batch,16]:1..27";

/// A type, a shape, and the range of its random items.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// `None` for integers.
    pub precision: Option<Precision>,
    axes: Vec<Axis>,
    range: Option<Range>,
}

#[derive(Clone, Debug, PartialEq)]
enum Axis {
    Length(usize),
    Batch,
    /// A size that `--dim` sets, by its flag's name.
    Named(String),
}

/// Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Range {
    Whole(i64, i64),
    Real(f32, f32),
}

impl FromStr for Declared {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, rest) = text.split_once('[').unwrap_or((text, "]"));
        let (axes, range) = rest.split_once(']').ok_or(FORM)?;
        let precision = match kind.trim() {
            "i64" => None,
            kind => {
                Some(kind.parse().map_err(|_| format!("a type is f32, f64, f16 or i64; {FORM}"))?)
            }
        };
        let axes = axes.split([',', ' ']).filter(|axis| !axis.is_empty()).map(|axis| match axis {
            Point::BATCH => Ok(Axis::Batch),
            _ if axis.starts_with(char::is_alphabetic) => Ok(Axis::Named(flag_name(axis))),
            _ => match axis.replace('_', "").parse::<u32>() {
                Ok(extent @ 1..) => Ok(Axis::Length(extent as usize)),
                _ => Err(format!(
                    "an axis is `batch`, another name or a length from 1, and not {axis:?}"
                )),
            },
        });
        let range = range.trim().trim_start_matches([':', '=']).trim();
        let range = (!range.is_empty()).then(|| Range::parse(range, precision.is_none()));
        Ok(Self { precision, axes: axes.collect::<Result<_, _>>()?, range: range.transpose()? })
    }
}

impl Range {
    fn parse(text: &str, whole: bool) -> Result<Self, String> {
        fn ends<T: FromStr + PartialOrd>(text: &str) -> Option<(T, T)> {
            let (low, high) = text.split_once("..")?;
            let low = low.trim().parse().ok()?;
            let high = high.trim_start_matches('=').trim().parse().ok()?;
            (low <= high).then_some((low, high))
        }
        let range = match whole {
            true => ends(text).map(|(low, high)| Self::Whole(low, high)),
            false => ends::<f32>(text)
                .filter(|(a, b)| (b - a).is_finite())
                .map(|(a, b)| Self::Real(a, b)),
        };
        range.ok_or_else(|| {
            format!("{text:?} is no range of that type; write one upward, as in :1..27")
        })
    }
}

impl Declared {
    /// With `has_batch`, the first axis becomes the batch.
    fn shaped(shape: &[usize], is_whole: bool, has_batch: bool) -> Self {
        let mut axes: Vec<Axis> = shape.iter().copied().map(Axis::Length).collect();
        if has_batch {
            axes.splice(..shape.len().min(1), [Axis::Batch]);
        }
        Self { precision: (!is_whole).then_some(Precision::F32), axes, range: None }
    }

    /// The rows of a file.
    pub(crate) fn rows_of(stored: &Stored) -> Self {
        Self::shaped(stored.shape(), stored.is_whole(), true)
    }

    /// An array like this one, whose items lie within `range`, or else within its own least and largest.
    pub(crate) fn like(array: &Array, has_batch: bool, range: &str) -> Result<Self, String> {
        let is_whole = array.dtype() == DType::Int;
        let count = array.shape().iter().product();
        let items = || (0..count).map(|at| array.dtype().read(array.bytes(), at));
        let low = items().fold(f64::INFINITY, f64::min);
        let high = items().fold(f64::NEG_INFINITY, f64::max);
        let range = match is_whole {
            _ if !range.is_empty() => Some(Range::parse(range, is_whole)?),
            _ if low >= high => None,
            true => Some(Range::Whole(low as i64, high as i64)),
            false => Some(Range::Real(low as f32, high as f32)),
        };
        Ok(Self { range, ..Self::shaped(array.shape(), is_whole, has_batch) })
    }

    pub(crate) fn shape(&self, point: &Point) -> Vec<usize> {
        let length = |axis: &Axis| match axis {
            Axis::Length(length) => *length,
            Axis::Batch => point.batch() as usize,
            Axis::Named(name) => point.get(name).unwrap_or(1) as usize,
        };
        self.axes.iter().map(length).collect()
    }

    pub(crate) fn has_batch(&self) -> bool {
        self.axes.contains(&Axis::Batch)
    }

    /// The sizes that it names, beside the batch.
    pub(crate) fn dims(&self) -> impl Iterator<Item = &String> {
        self.axes
            .iter()
            .filter_map(|axis| if let Axis::Named(name) = axis { Some(name) } else { None })
    }

    /// Whether its first axis is the batch, which may be `fixed`, and no other is.
    pub(crate) fn has_rows(&self, fixed: Option<usize>) -> bool {
        self.axes.first() == Some(&fixed.map_or(Axis::Batch, Axis::Length))
            && !self.axes[1..].contains(&Axis::Batch)
    }

    pub(crate) fn whole_range(&self) -> Option<(i64, i64)> {
        if let Some(Range::Whole(low, high)) = self.range { Some((low, high)) } else { None }
    }

    /// The largest magnitude that a real item may have.
    pub(crate) fn reach(&self) -> f64 {
        if let Some(Range::Real(low, high)) = self.range {
            low.abs().max(high.abs()).into()
        } else {
            1.0
        }
    }

    /// Uniform items. Without a range, real ones lie within ±`reach` and whole ones from 1 to `top`.
    pub(crate) fn fill(&self, array: &mut Array, reach: f32, top: i64, random: &mut SplitMix64) {
        if self.precision.is_none() {
            let (low, high) = self.whole_range().unwrap_or((1, top));
            let count = u128::from(high.abs_diff(low)) + 1;
            let offset = |bits: u64| ((u128::from(bits) * count) >> 64) as u64;
            return array
                .ints_mut()
                .fill_with(|| low.wrapping_add_unsigned(offset(random.next_u64())));
        }
        let Some(Range::Real(low, high)) = self.range else {
            return random.fill_uniform(array.floats_mut(), reach);
        };
        random.fill_uniform(array.floats_mut(), (high - low) / 2.0);
        array.floats_mut().iter_mut().for_each(|x| *x = (*x + low.midpoint(high)).clamp(low, high));
    }

    pub(crate) fn dtype(&self) -> DType {
        self.precision.map_or(DType::Int, |_| DType::Float)
    }
}

/// Such as `batch×432`.
pub(crate) fn shape_text(axes: impl Iterator<Item = String>) -> String {
    axes.reduce(|text, axis| format!("{text}×{axis}")).unwrap_or_else(|| "single".to_owned())
}

/// Without the precision, which a record holds apart.
impl std::fmt::Display for Declared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let axes = self.axes.iter().map(|axis| match axis {
            Axis::Length(length) => length.to_string(),
            Axis::Batch => Point::BATCH.to_owned(),
            Axis::Named(name) => name.clone(),
        });
        let kind = if self.precision.is_none() { "i64 " } else { "" };
        write!(f, "{kind}{}", shape_text(axes))?;
        match self.range {
            Some(Range::Whole(low, high)) => write!(f, " in {low}..{high}"),
            Some(Range::Real(low, high)) => write!(f, " in {low}..{high}"),
            None => Ok(()),
        }
    }
}

fn named<'a>(text: &'a str, example: &str) -> Result<(String, &'a str), String> {
    let (name, rest) = text.split_once('=').unwrap_or_default();
    if name.trim().is_empty() || name.contains('[') {
        return Err(format!("write a name first, as in {example}"));
    }
    Ok((name.trim().to_owned(), rest))
}

/// An array that is new on every call.
#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub declared: Typed,
}

#[derive(Clone, Debug)]
pub enum Typed {
    As(Declared),
    /// As the program's variable of that name is. The range is empty unless one was given.
    AsBound {
        range: String,
    },
}

impl Input {
    pub fn declared(&self) -> Option<&Declared> {
        if let Typed::As(declared) = &self.declared { Some(declared) } else { None }
    }
}

impl FromStr for Input {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, range) = text.split_once(':').unwrap_or((text, ""));
        if !name.trim().is_empty() && !name.contains(['=', '[']) {
            let declared = Typed::AsBound { range: range.to_owned() };
            return Ok(Self { name: name.trim().to_owned(), declared });
        }
        let (name, declared) = named(text, "x=f32[batch,432]")?;
        Ok(Self { name, declared: Typed::As(declared.parse()?) })
    }
}

/// An array that is bound once.
#[derive(Clone, Debug)]
pub struct Resident {
    pub name: String,
    contents: Contents,
}

#[derive(Clone, Debug)]
enum Contents {
    File(PathBuf),
    Random(Declared),
}

impl FromStr for Resident {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, rest) = named(text, "w=weights.npy")?;
        let typed = ["f16[", "f32[", "f64[", "i64["].iter().any(|kind| rest.starts_with(kind));
        if !typed || PathBuf::from(rest).exists() {
            return Ok(Self { name, contents: Contents::File(rest.into()) });
        }
        match rest.parse::<Declared>()? {
            declared if declared.has_batch() => {
                Err("a resident is the same for every batch".to_owned())
            }
            declared => Ok(Self { name, contents: Contents::Random(declared) }),
        }
    }
}

/// Whole numbers with no range and no table to index lie from 1 to this.
pub(crate) const DEFAULT_TOP: i64 = 100;

impl Resident {
    /// Makes its file's path, if that is relative, start from `folder`.
    #[doc(hidden)]
    pub fn rebase(&mut self, folder: &std::path::Path) {
        if let Contents::File(path) = &mut self.contents {
            *path = folder.join(&path);
        }
    }

    /// What its items are, if they are random.
    pub(crate) fn random(&self) -> Option<&Declared> {
        if let Contents::Random(declared) = &self.contents { Some(declared) } else { None }
    }

    /// Whether it is another array at each size.
    pub(crate) fn has_dims(&self) -> bool {
        self.random().is_some_and(|declared| declared.dims().next().is_some())
    }

    /// `admit` sees the shape before anything is allocated. Random weights keep the size of what they
    /// multiply. Text has no type or shape of its own, and takes what the program has `bound`.
    pub(crate) fn read(
        &self,
        point: &Point,
        bound: impl FnOnce() -> Option<(DType, Vec<usize>)>,
        admit: impl FnOnce(&[usize]) -> Result<(), String>,
    ) -> Result<Array, String> {
        let path = match &self.contents {
            Contents::File(path) => path,
            Contents::Random(declared) => {
                let shape = declared.shape(point);
                admit(&shape).map_err(|problem| format!("--resident {}: {problem}", self.name))?;
                let rows = if let [rows, _, ..] = shape[..] { rows } else { 3 };
                let mut array = Array::zeros(declared.dtype(), &shape);
                let mut random = SplitMix64::new(xxhash_rust::xxh3::xxh3_64(self.name.as_bytes()));
                declared.fill(&mut array, (3.0 / rows as f32).sqrt(), DEFAULT_TOP, &mut random);
                return Ok(array);
            }
        };
        let read = || {
            let file = ArrayFile::open(path)?;
            let unnamed = || format!("it holds {:?}, and no {}", file.names(), self.name);
            let stored = file.get(&self.name).or_else(|| file.only()).ok_or_else(unnamed)??;
            admit(stored.shape())?;
            let Some((dtype, shape)) = stored.is_text().then(bound).flatten() else {
                return stored.read(if stored.is_whole() { DType::Int } else { DType::Double });
            };
            let stored = stored.preferring(&shape);
            if stored.shape().len() != shape.len() {
                let count = text::counted(stored.count() as u64, "number");
                let shape = shape_text(shape.iter().map(ToString::to_string));
                return Err(format!("it has {count}, and the program's {} is {shape}", self.name));
            }
            stored.read(dtype)
        };
        read().map_err(|problem: String| {
            format!("--resident {}={}: {problem}", self.name, path.display())
        })
    }
}
