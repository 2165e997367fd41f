//! A file as a workload: one of its functions, or its top level, lowered for each point.

mod driver;
mod entry;
mod instance;
mod rehearsal;
mod signature;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use entry::{Entry, listed};
use instance::Instance;
use overtake_array::{About, Flag, Point, Program, SplitMix64, Workload, WorkloadError, text};
use signature::Signature;

use super::arrays::{Array, Operations, Type};
use super::fault::{Kind, Tried, require};
use super::limits::Budget;
use super::sources::ItemId;
use super::syntax::tree::Name;
use super::world::World;
use super::{Options, quotes};
use crate::declaration::{DEFAULT_TOP, Declared, shape_text};
use crate::{Input, Resident, file_name};

pub struct Function {
    /// With all evaluated that is the same at every point.
    world: World,
    signature: Signature,
    options: Options,
    /// The only batch, where no input has an axis of that name.
    fixed: Option<usize>,
    about: About,
    by_point: RefCell<BTreeMap<Point, Rc<Instance>>>,
}

impl Function {
    pub fn open(path: &Path, options: &Options) -> Result<Self, String> {
        let mut world = options.open(path)?;
        let sources = world.sources.clone();
        let described = |fault| sources.describe(&fault);
        let signature = Signature::new(&mut world, options)?;
        let dims = dims(&world, &signature, options).map_err(described)?;
        let sized =
            options.residents.iter().filter(|resident| resident.has_dims()).map(|r| &r.name);
        let sized = sized.chain(dims.iter().map(|flag| &flag.name));
        let sized: Vec<Name> = sized.map(|name| name.as_str().into()).collect();
        signature.prepare(&mut world, &sized).map_err(described)?;

        // A variable's shape may follow the other sizes, and is then known only at a point.
        let has_batch = options.has_batch;
        let declared: Vec<Option<Declared>> = if dims.is_empty() {
            let declared = instance::declared(&signature, &mut world, has_batch);
            declared.map_err(described)?.into_iter().map(Some).collect()
        } else {
            signature.inputs.iter().map(|input| input.declared().cloned()).collect()
        };
        let is_batched = declared.iter().any(|d| d.as_ref().map_or(has_batch, Declared::has_batch));
        let first_axis = |declared: &Declared| declared.shape(&Point::default()).first().copied();
        let rows = declared.iter().flatten().find_map(first_axis).filter(|_| dims.is_empty());
        let fixed = (!is_batched).then_some(rows.unwrap_or(1));
        for (Input { name, .. }, declared) in signature.inputs.iter().zip(&declared) {
            let precision = options.precision;
            if options.rows.is_some() && declared.as_ref().is_some_and(|d| !d.has_rows(fixed)) {
                return Err(format!(
                    "--inputs is cut into batches, so {name} needs `batch` as its first axis"
                ));
            }
            if declared.as_ref().is_some_and(|d| d.reach() > precision.stored().largest()) {
                return Err(format!(
                    "--input {name}: its range does not fit {precision}; narrow it"
                ));
            }
        }

        let measured = match &signature.entry {
            Entry::Function { name, .. } => Some(name.to_string()),
            Entry::Variables(names) => Some(names.join(",")),
            Entry::Statements(_) => None,
        };
        let name = [Some(file_name(path)), measured].into_iter().flatten().collect::<Vec<_>>();
        let batch = Flag::batch(&fixed.map_or("1..8192".to_owned(), |rows| rows.to_string()), &[]);
        let awkward = [1, 2, 7, 33, 255, 1031].map(|n| Point::default().with(Point::BATCH, n));
        let has_awkward = fixed.is_none() && dims.is_empty();
        let flags = [vec![batch], dims].concat();
        let mut about = About::new(&name.join(" "), 1, "rows", "A program in X_eTaL", flags);
        about.awkward.extend(awkward.into_iter().filter(|_| has_awkward));
        about.is_unbatched = fixed.is_some();
        about.data = Some(description(&world, &signature, &declared, options));
        about.source = std::path::absolute(path).ok();
        if let Entry::Function { name, .. } = &signature.entry {
            about.function = Some(name.to_string());
        }
        let options = options.clone();
        Ok(Self { world, signature, options, fixed, about, by_point: RefCell::default() })
    }

    fn instance(&self, point: &Point) -> Result<Rc<Instance>, WorkloadError> {
        let is_size = |flag: &str| self.about.flags.iter().any(|size| size.name == flag);
        let point: Point = point.iter().filter(|(flag, _)| is_size(flag)).collect();
        let mut known = self.by_point.borrow_mut();
        if let Some(instance) = known.get(&point) {
            return Ok(instance.clone());
        }
        let mut instance = self.described(self.lower(&point))?;
        // What the function computes from its residents alone is kept once for all batches.
        if let Some(twin) =
            known.values().find(|other| other.lowered.digest() == instance.lowered.digest())
        {
            instance.lowered.residents.clone_from(&twin.lowered.residents);
        }
        Ok(known.entry(point).or_insert(Rc::new(instance)).clone())
    }

    fn described<T>(&self, tried: Tried<T>) -> Result<T, WorkloadError> {
        tried.map_err(|fault| WorkloadError::Invalid(self.world.sources.describe(&fault)))
    }

    fn lower(&self, point: &Point) -> Tried<Instance> {
        if let Some(rows) = self.fixed {
            require!(
                point.batch() == rows as u64,
                "no --input has an axis named batch, so the only batch is {rows}"
            );
        }
        let sizes = point.iter().filter(|(flag, _)| *flag != Point::BATCH);
        let sizes =
            sizes.map(|(flag, size)| Ok((flag.into(), Array::single(Type::Int, size).into())));
        let residents = self.options.residents.iter().filter(|resident| resident.has_dims());
        let residents = residents.map(|resident| super::read(resident, &self.world, point));
        let given = sizes.chain(residents).collect::<Result<_, String>>();
        let mut world = self.world.with(given.map_err(|problem| Kind::Error.because(problem))?);
        let declared = instance::declared(&self.signature, &mut world, self.options.has_batch)?;
        Instance::new(&self.signature, world, declared, point, self.options.precision)
    }
}

/// The sizes beside the batch. One that `--dim` does not set has the value of the variable of its name.
fn dims(world: &World, signature: &Signature, options: &Options) -> Tried<Vec<Flag>> {
    let declared = signature.inputs.iter().filter_map(Input::declared);
    let declared = declared.chain(options.residents.iter().filter_map(Resident::random));
    let axes: Vec<&String> = declared.flat_map(Declared::dims).collect();
    // A size may do no more than shape the variable that an input is like.
    let untyped = signature.inputs.iter().filter(|input| input.declared().is_none());
    let shaping = untyped.map(|input| input.name.as_str().into()).chain(signature.states.clone());
    let shaping: Vec<_> = shaping
        .filter_map(|name| world.sources.find(ItemId::END, &name))
        .map(|(id, _)| id)
        .collect();
    let used =
        world.sources.used_by(&[world.needed(&shaping, &[])?, signature.needed.clone()].concat());
    let mut flags: Vec<Flag> = Vec::new();
    for name in axes.iter().copied().chain(options.dims.keys()) {
        let variable = Name::from(name.as_str());
        let mut operations = Operations::new(Budget::FULL);
        let value = world.clone().last_value(&variable, &mut operations)?;
        let size = value.map(|value| operations.count(value.array()?, "a size"));
        let size = size.transpose().map_err(|fault| fault.within(&format!("--dim {name}")))?;
        let is_parameter = signature.entry.names().contains(&variable);
        require!(
            axes.contains(&name) || is_parameter || used.contains(&variable),
            "--dim {name}: that is no axis of an --input or a --resident, and no variable that is used"
        );
        let Some(default) = options.dims.get(name).cloned().or(size.map(|size| size.to_string()))
        else {
            return Err(Kind::Error.because(format!("the axis {name} needs --dim {name}=SIZES")));
        };
        if flags.iter().all(|flag| flag.name != *name) {
            let mut flag = Flag::new(name, "A size of the program", &default, &[]);
            flag.is_dimension = true;
            flags.push(flag);
        }
    }
    Ok(flags)
}

/// Runs are comparable only if this is the same, so it covers the shapes and the source that is used.
fn description(
    world: &World,
    signature: &Signature,
    declared: &[Option<Declared>],
    options: &Options,
) -> String {
    let input = |(input, declared): (&Input, &Option<Declared>)| match declared {
        Some(declared) => format!("{} {declared}", input.name),
        None => format!("{} as bound", input.name),
    };
    let resident = |resident: &Resident| {
        let value = world.value(ItemId::END, &resident.name.as_str().into());
        let array = value.and_then(|value| value.array().ok());
        let shape = match (array, resident.random()) {
            (_, Some(declared)) if resident.has_dims() => declared.to_string(),
            _ => shape_text(array.iter().flat_map(|array| &array.shape).map(ToString::to_string)),
        };
        let random = if resident.random().is_some() { "random " } else { "" };
        format!("{random}{} {shape}", resident.name)
    };
    let mut inputs: Vec<String> = signature.inputs.iter().zip(declared).map(input).collect();
    let mut residents: Vec<String> = options.residents.iter().map(resident).collect();
    let mut digests: Vec<u64> =
        signature.needed.iter().map(|&id| world.sources.item(id).digest).collect();
    // The order of the flags makes no difference.
    inputs.sort();
    residents.sort();
    digests.sort_unstable();
    let states =
        (!signature.states.is_empty()).then(|| format!("state {}", listed(&signature.states)));
    let digest = xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&digests)) as u32;
    let parts: Vec<String> = inputs.into_iter().chain(residents).chain(states).collect();
    format!("{}, source {digest:08x}", parts.join(", "))
}

impl Workload for Function {
    fn about(&self) -> About {
        self.about.clone()
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        Ok(self.instance(point)?.lowered.program.clone())
    }

    fn residents(&self, point: &Point) -> Result<Vec<overtake_array::Array>, WorkloadError> {
        Ok(self.instance(point)?.lowered.arrays())
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [overtake_array::Array]) {
        let Ok(instance) = self.instance(point) else { return };
        let each = self.signature.inputs.iter().zip(&instance.declared).zip(inputs);
        for ((input, declared), array) in each {
            let top = instance.table(&input.name, false).map(|table| table.rows as i64);
            declared.fill(array, 1.0, top.unwrap_or(DEFAULT_TOP), random);
        }
    }

    fn items(&self, point: &Point) -> u64 {
        let first_axis = |instance: Rc<Instance>| {
            instance.declared.iter().find_map(|declared| declared.shape(point).first().copied())
        };
        let rows = self.fixed.and_then(|_| self.instance(point).ok()).and_then(first_axis);
        rows.map_or(point.batch(), |rows| rows as u64)
    }

    fn residents_digest(&self, point: &Point) -> u64 {
        self.instance(point).map_or(0, |instance| instance.lowered.digest())
    }

    fn origins(&self, point: &Point) -> Vec<Vec<String>> {
        self.instance(point)
            .map(|instance| quotes(&self.world.sources, &instance.lowered))
            .unwrap_or_default()
    }

    fn notices(&self, point: &Point) -> Vec<String> {
        let Ok(instance) = self.instance(point) else { return Vec::new() };
        let mut notices = instance.world.notices();
        notices.extend(self.signature.notice.clone());
        notices.extend(instance.lowered.repeats.map(|(times, origin)| {
            let spot = self.world.sources.spot(origin.caller.unwrap_or(origin.place));
            format!(
                "{spot}: repeats were merged: X_eTaL does the same work here {} times, and \
                 Overtake's engines do it once",
                text::count(times as u64)
            )
        }));
        notices
    }

    fn write_driver(&self, point: &Point, folder: &Path) -> Result<(), WorkloadError> {
        driver::write(&self.signature, &*self.instance(point)?, folder).map_err(|error| {
            WorkloadError::Invalid(format!("cannot write a program for X_eTaL: {error}"))
        })
    }

    fn rehearse(
        &self,
        point: &Point,
        rows: Option<&[overtake_array::Array]>,
    ) -> Result<(), WorkloadError> {
        let instance = self.instance(point)?;
        self.described(match rows {
            Some(arrays) => self.rehearse_rows(&instance, point.batch() as usize, arrays),
            None => self.rehearse_random(point),
        })
    }
}
