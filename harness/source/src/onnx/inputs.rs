//! A model's inputs, and the flags that its symbolic dimensions become.

use std::collections::BTreeMap;

use overtake_array::{Flag, Point};
use overtake_files::ArrayFile;

use super::element::Element;
use super::file::File;
use super::sums::Sum;
use super::{Options, Tried, proto};

const DEFAULT_BATCHES: &str = "1..256";

/// A point has these flags for itself.
const TAKEN: [&str; 3] = [Point::UNFUSED, Point::WHOLE_RUN, "stream"];

/// The input by which Optimum's merged decoders choose whether to read their cache.
const SWITCH: &str = "use_cache_branch";

/// What a cache's depth is called, where the model gives it no name.
const DEPTH: &str = "past_sequence_length";

#[derive(Clone)]
pub struct Input {
    pub name: String,
    pub element: Element,
    pub kind: Kind,
    axes: Vec<Axis>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// The keys or values of earlier tokens.
    Cache,
    /// A constant: whether the cache is read. Unless a file gives it, it is if it holds anything.
    Switch(Option<bool>),
}

#[derive(Clone, PartialEq)]
enum Axis {
    Fixed(usize),
    Flag(String),
    Sum(Sum),
}

#[derive(Clone)]
pub struct Signature {
    pub inputs: Vec<Input>,
    /// The batch comes first.
    pub flags: Vec<Flag>,
    /// What the model calls the batch.
    pub batch_names: Vec<String>,
    /// The only batch, where no dimension is one.
    pub fixed: Option<usize>,
    /// The rows of the file of inputs.
    pub filed_rows: Option<usize>,
    /// The flags whose sizes nothing decided.
    pub guessed: Vec<usize>,
    /// Whether its caches stay on the device, and their updates with them.
    pub keeps_cache: bool,
}

/// What to make of a dimension that leads an input, and has another name than the batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaders {
    Apart,
    Batch,
}

/// What points, tables and `--dim` call a dimension.
pub fn flag_name(dimension: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || "-.".contains(c) { c } else { '_' };
    let name: String = dimension.trim().chars().map(plain).collect();
    if TAKEN.contains(&&*name) { name + "_dim" } else { name }
}

fn has(name: &str, word: &str) -> bool {
    name.to_lowercase().contains(word)
}

/// Whether an output is a cache with the new tokens' keys or values.
pub fn is_present(name: &str) -> bool {
    name.starts_with("present")
}

impl Input {
    fn new(port: &proto::Port, has_cache: bool) -> Tried<Self> {
        let tensor = port.tensor().ok_or("it is not a tensor, which is not supported")?;
        let shape = tensor.shape.as_ref().ok_or("it has no shape; export the model with one")?;
        let element = Element::from_code(tensor.element.into())?;
        let kind = match port.name.as_str() {
            name if has_cache && name.starts_with("past") && element.is_real() => Kind::Cache,
            SWITCH if has_cache => Kind::Switch(None),
            _ => Kind::Plain,
        };
        // Exporters write a free length as -1 or as 0.
        let axes =
            shape.dimensions.iter().enumerate().map(|(axis, dimension)| match dimension.length {
                Some(length @ 1..) => Axis::Fixed(length as usize),
                _ if !matches!(dimension.name.trim(), "" | "?") => {
                    Axis::Flag(flag_name(&dimension.name))
                }
                _ if kind == Kind::Cache && axis > 0 => Axis::Flag(DEPTH.to_owned()),
                _ => Axis::Flag(flag_name(&format!("{}.{axis}", port.name))),
            });
        Ok(Self { name: port.name.clone(), element, kind, axes: axes.collect() })
    }

    pub fn shape(&self, point: &Point) -> Vec<usize> {
        let extent = |axis: &Axis| match axis {
            Axis::Fixed(extent) => *extent,
            Axis::Flag(name) => point.get(name).unwrap_or(1) as usize,
            Axis::Sum(sum) => sum.length(point),
        };
        self.axes.iter().map(extent).collect()
    }

    fn flags(&self) -> impl Iterator<Item = (usize, &str)> {
        self.axes.iter().enumerate().filter_map(|(at, axis)| match axis {
            Axis::Flag(name) => Some((at, name.as_str())),
            _ => None,
        })
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.flags().any(|(_, name)| name == flag)
    }

    /// Whether it is of the tokens that a decoder writes, and not a mask or a part of what it was asked.
    fn is_of_decoder(&self, kind: Kind) -> bool {
        self.kind == kind && !has(&self.name, "encoder") && !has(&self.name, "mask")
    }

    /// Such as `ids i64 batch×tokens`.
    pub fn describe(&self) -> String {
        let axes = self.axes.iter().map(|axis| match axis {
            Axis::Fixed(extent) => extent.to_string(),
            Axis::Flag(name) => name.clone(),
            Axis::Sum(sum) => sum.to_string(),
        });
        let kind =
            if self.element.is_real() { String::new() } else { format!("{} ", self.element) };
        format!("{} {kind}{}", self.name, crate::declaration::shape_text(axes))
    }
}

impl Signature {
    pub fn new(file: &File, options: &Options, leaders: Leaders) -> Tried<Self> {
        let ports = &file.inputs;
        let results = || file.outputs.iter().map(|port| is_present(&port.name));
        let has_cache = results().any(|is| is) && !results().all(|is| is);
        let each = ports.iter().map(|port| {
            let is_single = ports.iter().filter(|other| other.name == port.name).count() == 1;
            require!(is_single, "two inputs are named {}", port.name);
            Input::new(port, has_cache)
                .map_err(|problem| format!("the input {}: {problem}", port.name))
        });
        let mut inputs = each.collect::<Tried<Vec<_>>>()?;
        solve_sums(&mut inputs, ports, &options.dims);
        let batch_names = name_batch(&mut inputs, &options.dims, leaders)?;
        solve_masks(&mut inputs, &options.dims);
        let first =
            || inputs.iter().find_map(|input| input.shape(&Point::default()).first().copied());
        let fixed = batch_names.is_empty().then(|| first().unwrap_or(1).max(1));
        let given = options.rows.as_deref().and_then(|path| ArrayFile::open(path).ok());
        if let Some(Ok(switch)) = given.as_ref().and_then(|file| file.get(SWITCH)) {
            let is_on = switch.read(overtake_array::DType::Int)?.whole_numbers().any(|n| n != 0);
            let switches = inputs.iter_mut().filter(|input| input.kind == Kind::Switch(None));
            switches.for_each(|input| input.kind = Kind::Switch(Some(is_on)));
        }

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
        let filed = given.map(|file| filed_lengths(&inputs, &file)).unwrap_or_default();
        for name in names {
            let length = filed.get(name).copied().unwrap_or_else(|| usual_length(name, &inputs));
            if !options.dims.contains_key(name) && !filed.contains_key(name) {
                guessed.push(flags.len());
            }
            let mut flag = Flag::new(name, "A dimension of the model", &length.to_string(), &[]);
            flag.is_dimension = true;
            flag.may_be_zero = inputs.iter().all(|i| i.kind == Kind::Cache || !i.has_flag(name));
            flags.push(flag);
        }
        let filed_rows = filed.get(Point::BATCH).copied();
        let keeps_cache = !options.returns_cache && inputs.iter().any(|i| i.kind == Kind::Cache);
        Ok(Self { inputs, flags, batch_names, fixed, filed_rows, guessed, keeps_cache })
    }

    /// The axis along which a file of inputs holds a row of it for each item. Without one, the file holds
    /// one array for all calls.
    pub fn batch_axis(&self, input: &Input) -> Option<usize> {
        match self.fixed {
            Some(rows) => (input.axes.first() == Some(&Axis::Fixed(rows))).then_some(0),
            None => input.flags().find(|&(_, name)| name == Point::BATCH).map(|(at, _)| at),
        }
    }

    /// Whether a dimension other than the batch leads an input.
    pub fn has_other_leaders(&self) -> bool {
        self.inputs.iter().flat_map(Input::flags).any(|(at, name)| at == 0 && name != Point::BATCH)
    }
}

/// Solves each dimension that is a formula of others, unless `--dim` gives it.
fn solve_sums(inputs: &mut [Input], ports: &[proto::Port], dims: &BTreeMap<String, String>) {
    let all = inputs.iter().flat_map(Input::flags);
    let names: Vec<String> = all.map(|(_, name)| name.to_owned()).collect();
    for (input, port) in inputs.iter_mut().zip(ports) {
        for (axis, dimension) in input.axes.iter_mut().zip(port.dimensions()) {
            if matches!(axis, Axis::Flag(name) if !dims.contains_key(name))
                && let Some(sum) =
                    Sum::parse(&dimension.name, |name| names.iter().any(|n| n == name))
            {
                *axis = Axis::Sum(sum);
            }
        }
    }
}

/// A decoder's mask covers its cache and its new tokens, whatever its length is called.
fn solve_masks(inputs: &mut [Input], dims: &BTreeMap<String, String>) {
    let length = |kind| {
        let input = inputs.iter().find(|input| input.is_of_decoder(kind))?;
        match (input.flags().find(|&(_, name)| name != Point::BATCH), input.axes.get(1)) {
            (Some((_, name)), _) => Some((1, vec![name.to_owned()])),
            (_, Some(&Axis::Fixed(length))) if kind == Kind::Plain => {
                Some((length as i64, Vec::new()))
            }
            _ => None,
        }
    };
    let [Some(past), Some(new)] = [Kind::Cache, Kind::Plain].map(length) else { return };
    let total = Axis::Sum(Sum { terms: vec![past, new] });
    for at in 0..inputs.len() {
        let Input { name, axes, .. } = &inputs[at];
        let is_free = match axes.last() {
            Some(Axis::Flag(flag)) => {
                let is_of_others = |i: &Input| !has(&i.name, "mask") && i.has_flag(flag);
                !dims.contains_key(flag) && !inputs.iter().any(is_of_others)
            }
            last => matches!(last, Some(Axis::Sum(_))),
        };
        if is_free && has(name, "mask") && !has(name, "encoder") {
            inputs[at].axes.pop();
            inputs[at].axes.push(total.clone());
        }
    }
}

/// Renames the dimensions that are the batch, and returns what they were called. That is the one that is
/// called so, or else the first that leads an input. Others that lead one and have no name of their own
/// are the batch too, unless `--dim` sets them apart.
fn name_batch(
    inputs: &mut [Input],
    dims: &BTreeMap<String, String>,
    leaders: Leaders,
) -> Tried<Vec<String>> {
    let all = || inputs.iter().flat_map(Input::flags);
    let named = all().find(|&(at, name)| {
        name == Point::BATCH || has(name, "batch") && (at == 0 || !dims.contains_key(name))
    });
    let Some((axis, first)) = named.or_else(|| all().find(|&(at, _)| at == 0)) else {
        return Ok(Vec::new());
    };
    require!(!dims.contains_key(first), "--dim {first}: that is the batch; give it with --batch");
    let is_nameless = |name: &str| {
        name.ends_with(".0")
            || ["batch", "unk__", "dynamic_axes"].iter().any(|word| has(name, word))
    };
    let others = all().filter(|&(at, name)| {
        at == 0
            && axis == 0
            && !dims.contains_key(name)
            && (leaders == Leaders::Batch || is_nameless(name))
    });
    let names: Vec<String> =
        others.map(|(_, name)| name).chain([first]).map(str::to_owned).collect();
    for axis in inputs.iter_mut().flat_map(|input| &mut input.axes) {
        let own: Vec<&mut String> = match axis {
            Axis::Flag(name) => vec![name],
            Axis::Sum(sum) => sum.names_mut().collect(),
            Axis::Fixed(_) => Vec::new(),
        };
        own.into_iter()
            .filter(|name| names.contains(name))
            .for_each(|name| Point::BATCH.clone_into(name));
    }
    Ok(names)
}

/// The dimensions as `--inputs` has them. Whoever reads that file reports its faults.
fn filed_lengths<'a>(inputs: &'a [Input], file: &ArrayFile) -> BTreeMap<&'a str, usize> {
    let mut lengths = BTreeMap::new();
    for input in inputs {
        let only = || file.only().filter(|_| inputs.len() == 1);
        let Some(Ok(stored)) = file.get(&input.name).or_else(only) else { continue };
        // From the end, since a single item may come without its leading axis.
        for (at, name) in input.flags() {
            let length = stored.shape().iter().nth_back(input.axes.len() - 1 - at);
            if let Some(&length) = length.filter(|&&length| length > 0 || input.kind == Kind::Cache)
            {
                lengths.entry(name).or_insert(length);
            }
        }
    }
    lengths
}

fn usual_length(name: &str, inputs: &[Input]) -> usize {
    let decodes = inputs.iter().any(|input| input.kind == Kind::Cache);
    let is_of_new_tokens = inputs.iter().any(|i| i.is_of_decoder(Kind::Plain) && i.has_flag(name));
    match () {
        () if has(name, "channel") => 3,
        () if has(name, "height") || has(name, "width") => 224,
        () if decodes && is_of_new_tokens => 1,
        () => 128,
    }
}
