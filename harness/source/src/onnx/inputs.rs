//! A model's inputs, and the flags that its symbolic dimensions become.

use std::collections::BTreeMap;

use overtake_array::{Flag, Point};
use overtake_files::ArrayFile;

use super::element::Element;
use super::{Options, Tried, proto};

const DEFAULT_BATCHES: &str = "1..256";

/// A point has these flags for itself.
const TAKEN: [&str; 3] = [Point::UNFUSED, Point::WHOLE_RUN, "stream"];

pub struct Input {
    pub name: String,
    pub element: Element,
    axes: Vec<Axis>,
}

#[derive(Clone, PartialEq)]
enum Axis {
    Fixed(usize),
    Flag(String),
}

pub struct Signature {
    pub inputs: Vec<Input>,
    /// The batch comes first.
    pub flags: Vec<Flag>,
    /// The only batch, where no input's first axis is symbolic.
    pub fixed: Option<usize>,
    /// The rows of the file of inputs.
    pub filed_rows: Option<usize>,
    /// The dimensions that nothing decided, each as `NAME=N`.
    pub guessed: Vec<String>,
}

/// What points, tables and `--dim` call a dimension.
pub fn flag_name(dimension: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || "-.".contains(c) { c } else { '_' };
    let name: String = dimension.trim().chars().map(plain).collect();
    if TAKEN.contains(&&*name) { name + "_dim" } else { name }
}

impl Input {
    fn new(port: &proto::Port) -> Tried<Self> {
        let tensor = port.tensor().ok_or("it is not a tensor, which is not supported")?;
        let shape = tensor.shape.as_ref().ok_or("it has no shape; export the model with one")?;
        let axes =
            shape.dimensions.iter().enumerate().map(|(axis, dimension)| match dimension.length {
                Some(length @ 0..) => Axis::Fixed(length as usize),
                _ if matches!(dimension.name.trim(), "" | "?") => {
                    Axis::Flag(flag_name(&format!("{}.{axis}", port.name)))
                }
                _ => Axis::Flag(flag_name(&dimension.name)),
            });
        let element = Element::from_code(tensor.element.into())?;
        Ok(Self { name: port.name.clone(), element, axes: axes.collect() })
    }

    pub fn shape(&self, point: &Point) -> Vec<usize> {
        let extent = |axis: &Axis| match axis {
            Axis::Fixed(extent) => *extent,
            Axis::Flag(name) => point.get(name).unwrap_or(1) as usize,
        };
        self.axes.iter().map(extent).collect()
    }

    fn flags(&self) -> impl Iterator<Item = (usize, &str)> {
        self.axes.iter().enumerate().filter_map(|(at, axis)| match axis {
            Axis::Flag(name) => Some((at, name.as_str())),
            Axis::Fixed(_) => None,
        })
    }

    /// Such as `ids i64 batch×tokens`.
    pub fn describe(&self) -> String {
        let axes = self.axes.iter().map(|axis| match axis {
            Axis::Fixed(extent) => extent.to_string(),
            Axis::Flag(name) => name.clone(),
        });
        let kind =
            if self.element.is_real() { String::new() } else { format!("{} ", self.element) };
        format!("{} {kind}{}", self.name, crate::declaration::shape_text(axes))
    }
}

impl Signature {
    pub fn new(ports: &[proto::Port], options: &Options) -> Tried<Self> {
        let each = ports.iter().map(|port| {
            let is_single = ports.iter().filter(|other| other.name == port.name).count() == 1;
            require!(is_single, "two inputs are named {}", port.name);
            Input::new(port).map_err(|problem| format!("the input {}: {problem}", port.name))
        });
        let mut inputs = each.collect::<Tried<Vec<_>>>()?;
        let fixed = name_batch(&mut inputs, &options.dims)?;

        let mut names: Vec<&str> = Vec::new();
        for (_, name) in inputs.iter().flat_map(Input::flags) {
            names.extend((name != Point::BATCH && !names.contains(&name)).then_some(name));
        }
        if let Some(name) = options.dims.keys().find(|name| !names.contains(&name.as_str())) {
            return Err(match &names[..] {
                [] => format!("--dim {name}: it has no symbolic dimension beside the batch"),
                _ => format!("--dim {name}: its symbolic dimensions are {}", names.join(", ")),
            });
        }
        let is_swept = options.dims.values().any(|text| text.contains(',') || text.contains(".."));
        let batches = if is_swept { "1" } else { DEFAULT_BATCHES };
        let mut batch = Flag::batch(&fixed.map_or(batches.into(), |rows| rows.to_string()), &[]);
        batch.is_fixed = fixed.is_some();

        let mut flags = vec![batch];
        let mut guessed = Vec::new();
        let filed = filed_lengths(&inputs, options)?;
        for name in names {
            let length = filed.get(name).copied().unwrap_or_else(|| usual_length(name));
            if !options.dims.contains_key(name) && !filed.contains_key(name) {
                guessed.push(format!("{name}={length}"));
            }
            let mut flag = Flag::new(name, "A dimension of the model", &length.to_string(), &[]);
            flag.is_dimension = true;
            flags.push(flag);
        }
        let filed_rows = filed.get(Point::BATCH).copied();
        Ok(Self { inputs, flags, fixed, filed_rows, guessed })
    }

    /// Whether a file of inputs holds a row of it for each item, and not one array for all calls.
    pub fn has_rows(&self, input: &Input) -> bool {
        let batch = self.fixed.map_or(Axis::Flag(Point::BATCH.into()), Axis::Fixed);
        input.axes.first() == Some(&batch)
    }
}

/// Renames the dimensions that are the batch: each that leads an input, unless `--dim` sets it apart.
/// With none, returns the length of the first axis.
fn name_batch(inputs: &mut [Input], dims: &BTreeMap<String, String>) -> Tried<Option<usize>> {
    let all = || inputs.iter().flat_map(Input::flags);
    let mut leading: Vec<String> =
        all().filter(|&(at, _)| at == 0).map(|(_, name)| name.to_owned()).collect();
    if all().any(|(at, name)| at > 0 && name == Point::BATCH) {
        leading = vec![Point::BATCH.to_owned()];
    }
    let Some(first) = leading.first() else {
        let first = inputs.iter().find_map(|input| input.shape(&Point::default()).first().copied());
        return Ok(Some(first.unwrap_or(1).max(1)));
    };
    require!(!dims.contains_key(first), "--dim {first}: that is the batch; give it with --batch");
    for axis in inputs.iter_mut().flat_map(|input| &mut input.axes) {
        if matches!(axis, Axis::Flag(name) if leading.contains(name) && !dims.contains_key(name)) {
            *axis = Axis::Flag(Point::BATCH.to_owned());
        }
    }
    Ok(None)
}

/// The dimensions as `--inputs` has them. Whoever reads that file reports its faults.
fn filed_lengths<'a>(inputs: &'a [Input], options: &Options) -> Tried<BTreeMap<&'a str, usize>> {
    let mut lengths = BTreeMap::new();
    let Some(Ok(file)) = options.rows.as_deref().map(ArrayFile::open) else { return Ok(lengths) };
    for input in inputs {
        require!(
            input.flags().all(|(at, name)| at == 0 || name != Point::BATCH),
            "--inputs is cut into batches, and the batch is a later axis of {}",
            input.describe()
        );
        let only = || file.only().filter(|_| inputs.len() == 1);
        let Some(Ok(stored)) = file.get(&input.name).or_else(only) else { continue };
        // From the end, since a single item may come without its leading axis.
        for (at, name) in input.flags() {
            if let Some(&length @ 1..) = stored.shape().iter().nth_back(input.axes.len() - 1 - at) {
                lengths.entry(name).or_insert(length);
            }
        }
    }
    Ok(lengths)
}

fn usual_length(name: &str) -> usize {
    let has = |word| name.to_lowercase().contains(word);
    match () {
        () if has("channel") => 3,
        () if has("height") || has("width") => 224,
        () => 128,
    }
}
