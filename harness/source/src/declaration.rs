//! What the command line says of a program's arrays: `x=f32[batch,432]` and `w=weights.npy`.

use std::path::PathBuf;
use std::str::FromStr;

use overtake_array::{Array, DType, Point, Precision, SplitMix64};
use overtake_files::{ArrayFile, Stored};

const FORM: &str = "write a type and a shape, as in f32[batch,432] or i64[batch,16]:1..27";

/// A type, a shape, and the range of its random items.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// `None` for integers.
    pub precision: Option<Precision>,
    /// `None` stands for the batch.
    axes: Vec<Option<usize>>,
    range: Option<Range>,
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
            Point::BATCH => Ok(None),
            _ => match axis.replace('_', "").parse::<u32>() {
                Ok(extent @ 1..) => Ok(Some(extent as usize)),
                _ => Err(format!("an axis is `batch` or a length from 1, and not {axis:?}")),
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
    /// The rows of a file.
    pub(crate) fn rows_of(stored: &Stored) -> Self {
        let axes = [None].into_iter().chain(stored.shape().iter().skip(1).copied().map(Some));
        Self {
            precision: (!stored.is_whole()).then_some(Precision::F32),
            axes: axes.collect(),
            range: None,
        }
    }

    pub(crate) fn shape(&self, batch: usize) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.unwrap_or(batch)).collect()
    }

    pub(crate) fn has_batch(&self) -> bool {
        self.axes.contains(&None)
    }

    /// Whether its first axis is the batch, which may be `fixed`, and no other is.
    pub(crate) fn has_rows(&self, fixed: Option<usize>) -> bool {
        self.axes.first() == Some(&fixed) && !self.axes[1..].contains(&None)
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
        let axes = self.axes.iter().map(|axis| axis.map_or(Point::BATCH.into(), |n| n.to_string()));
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
    pub declared: Declared,
}

impl FromStr for Input {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, declared) = named(text, "x=f32[batch,432]")?;
        Ok(Self { name, declared: declared.parse()? })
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

    pub(crate) fn is_random(&self) -> bool {
        matches!(self.contents, Contents::Random(_))
    }

    /// `admit` sees the shape before anything is allocated. Random weights keep the size of what they
    /// multiply.
    pub(crate) fn read(
        &self,
        admit: impl FnOnce(&[usize]) -> Result<(), String>,
    ) -> Result<Array, String> {
        let path = match &self.contents {
            Contents::File(path) => path,
            Contents::Random(declared) => {
                let shape = declared.shape(1);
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
            stored.read(if stored.is_whole() { DType::Int } else { DType::Double })
        };
        read().map_err(|problem: String| {
            format!("--resident {}={}: {problem}", self.name, path.display())
        })
    }
}
