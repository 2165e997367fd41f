//! One function of a file as a workload, lowered for each batch.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use overtake_array::{
    About, DType, Flag, Point, Precision, Program, SplitMix64, Workload, WorkloadError,
};

use super::arrays::{Array, Indices, Lowered, Operations, Type};
use super::fault::{Kind, Origin, Tried, require};
use super::interpret::Value;
use super::limits::Budget;
use super::signature::Signature;
use super::world::World;
use super::{Options, quotes};
use crate::declaration::{DEFAULT_TOP, Declared, shape_text};
use crate::file_name;

/// Random inputs are rehearsed at this batch, if the point's is larger.
const REHEARSED_ROWS: u64 = 64;

/// A small batch is drawn this often, to see more of its range.
const REHEARSALS: usize = 16;

pub struct Function {
    world: World,
    signature: Signature,
    precision: Precision,
    /// The only batch, where no input has an axis of that name.
    fixed: Option<usize>,
    about: About,
    by_batch: RefCell<HashMap<u64, Rc<Instance>>>,
}

/// The function at one batch.
struct Instance {
    lowered: Lowered,
    indices: Vec<Indices>,
}

impl Instance {
    /// The shortest table that an input picks rows from. With `wholly`, all its items must do so.
    fn table(&self, input: &str, wholly: bool) -> Option<&Indices> {
        let uses = self.indices.iter().filter(|used| used.input == input && (used.all || !wholly));
        uses.min_by_key(|used| used.rows)
    }
}

impl Function {
    pub fn open(path: &Path, options: &Options) -> Result<Self, String> {
        let mut world = options.open(path)?;
        let signature = Signature::new(&mut world, options, &mut Operations::new(Budget::FULL))?;
        let declared = || signature.inputs.iter().map(|input| &input.declared);
        let rows = declared().find_map(|declared| declared.shape(1).first().copied()).unwrap_or(1);
        let fixed = (!declared().any(Declared::has_batch)).then_some(rows);
        for input in &signature.inputs {
            let name = &input.name;
            let precision = options.precision;
            if options.rows.is_some() && !input.declared.has_rows(fixed) {
                return Err(format!(
                    "--inputs is cut into batches, so {name} needs `batch` as its first axis"
                ));
            }
            if input.declared.reach() > precision.stored().largest() {
                return Err(format!(
                    "--input {name}: its range does not fit {precision}; narrow it"
                ));
            }
        }

        let name = format!("{} {}", file_name(path), signature.name);
        let flag = Flag::batch(&fixed.map_or("1..8192".to_owned(), |rows| rows.to_string()), &[]);
        let mut about = About::new(&name, 1, "rows", "A function in X_eTaL", vec![flag]);
        let awkward =
            [1, 2, 7, 33, 255, 1031].map(|batch| Point::default().with(Point::BATCH, batch));
        about.awkward.extend(awkward.into_iter().filter(|_| fixed.is_none()));
        about.is_unbatched = fixed.is_some();
        about.data = Some(description(&world, &signature, options));
        Ok(Self {
            world,
            signature,
            precision: options.precision,
            fixed,
            about,
            by_batch: RefCell::default(),
        })
    }

    pub fn notices(&self) -> Vec<String> {
        self.world.notices()
    }

    fn instance(&self, point: &Point) -> Result<Rc<Instance>, WorkloadError> {
        let mut known = self.by_batch.borrow_mut();
        if let Some(instance) = known.get(&point.batch()) {
            return Ok(instance.clone());
        }
        let mut instance = self.described(self.lower(point.batch() as usize))?;
        // What the function computes from its residents alone is kept once for all batches.
        if let Some(twin) =
            known.values().find(|other| other.lowered.digest() == instance.lowered.digest())
        {
            instance.lowered.residents.clone_from(&twin.lowered.residents);
        }
        Ok(known.entry(point.batch()).or_insert(Rc::new(instance)).clone())
    }

    fn described<T>(&self, tried: Tried<T>) -> Result<T, WorkloadError> {
        tried.map_err(|fault| WorkloadError::Invalid(self.world.sources.describe(&fault)))
    }

    fn lower(&self, batch: usize) -> Tried<Instance> {
        let mut operations = Operations::new(Budget::FULL);
        let Signature { name, place, inputs, .. } = &self.signature;
        let origin = Origin::default().then(*place);
        *operations.origin() = origin;
        if let Some(rows) = self.fixed {
            require!(
                batch == rows,
                "no --input has an axis named batch, so the only batch is {rows}"
            );
        }
        let fresh = inputs.iter().map(|input| {
            let kind = if input.declared.dtype() == DType::Int { Type::Int } else { Type::Float };
            let array = operations.input(&input.name, kind, &input.declared.shape(batch));
            array.map(Value::from).map_err(|fault| fault.within(&input.name))
        });
        let fresh = fresh.collect::<Tried<Vec<_>>>()?;
        let result = self.signature.call(&self.world, &mut operations, &fresh)?;
        let outputs = outputs(&result).map_err(|fault| fault.within(name).at(origin))?;
        let outputs: Vec<_> =
            outputs.into_iter().map(|array| ("result".to_owned(), origin, array)).collect();
        let instance = Instance {
            lowered: operations.emit(&outputs, self.precision)?,
            indices: operations.indices,
        };
        for input in inputs {
            if let (Some(table), Some((low, high))) =
                (instance.table(&input.name, false), input.declared.whole_range())
                && (low < 1 || high > table.rows as i64)
            {
                return Err(outside_table(table, &format!("its range is {low}..{high}")));
            }
        }
        Ok(instance)
    }

    /// Evaluates the function on the host, a batch at a time, for as long as the budget lasts.
    fn evaluate(
        &self,
        batches: impl Iterator<Item = Tried<Vec<Value>>>,
        budget: Budget,
    ) -> Tried<()> {
        let mut operations = Operations::new(budget);
        let mut all =
            batches.map(|inputs| self.signature.call(&self.world, &mut operations, &inputs?));
        match all.find_map(Result::err) {
            Some(fault) if fault.kind != Kind::Limit => Err(fault),
            _ => Ok(()),
        }
    }

    fn rehearse_random(&self, point: &Point) -> Tried<()> {
        let rows = self.fixed.map_or(point.batch().min(REHEARSED_ROWS), |rows| rows as u64);
        let small = point.clone().with(Point::BATCH, rows);
        let Ok(instance) = self.instance(&small) else { return Ok(()) };
        let ports = instance.lowered.program.fresh();
        let mut random = SplitMix64::new(1);
        let mut room = Budget::BRIEF;
        let batches = (0..REHEARSALS).map(|_| {
            ports.iter().try_for_each(|port| room.hold(&port.shape))?;
            let declared = self.signature.inputs.iter().map(|input| input.declared.dtype());
            let zeros = declared
                .zip(&ports)
                .map(|(dtype, port)| overtake_array::Array::zeros(dtype, &port.shape));
            let mut arrays: Vec<_> = zeros.collect();
            self.draw(&small, &mut random, &mut arrays);
            Ok(arrays.iter().map(|array| Array::stored(array).into()).collect())
        });
        self.evaluate(batches, Budget::BRIEF).map_err(|mut fault| {
            fault.message += ", on random inputs; give them a range, as in x=f32[batch,8]:0.5..2";
            fault
        })
    }

    fn rehearse_rows(
        &self,
        instance: &Instance,
        batch: usize,
        arrays: &[overtake_array::Array],
    ) -> Tried<()> {
        for (input, array) in self.signature.inputs.iter().zip(arrays) {
            let Some(table) = instance.table(&input.name, true) else { continue };
            if let Some(at) =
                array.ints().iter().position(|id| !(1..=table.rows as i64).contains(id))
            {
                let row = at / array.shape().iter().skip(1).product::<usize>();
                return Err(outside_table(table, &format!("row {row} has {}", array.ints()[at])));
            }
        }
        let cut = self.signature.inputs.iter().all(|input| input.declared.has_rows(self.fixed));
        let rows = if cut { arrays[0].shape()[0] } else { batch };
        let mut room = Budget::BRIEF;
        let batches = (0..rows / batch).map(|nth| {
            let each = arrays.iter().map(|array| {
                let mut shape = array.shape().to_vec();
                shape.iter_mut().take(usize::from(cut)).for_each(|rows| *rows = batch);
                room.hold(&shape)?;
                let bytes = array.bytes().len() / rows * batch;
                let part = if cut { &array.bytes()[nth * bytes..][..bytes] } else { array.bytes() };
                Ok(Array::stored(&overtake_array::Array::from_bytes(array.dtype(), &shape, part))
                    .into())
            });
            each.collect()
        });
        self.evaluate(batches, Budget::BRIEF)
    }
}

fn outputs(result: &Value) -> Tried<Vec<&Array>> {
    let each = result.leaves().into_iter().map(|leaf| match leaf {
        Value::Array(array) if array.kind != Type::Char && array.count() > 0 => Ok(&**array),
        other => Err(Kind::Error.because(format!("its result is {other}, and should be numbers"))),
    });
    let arrays = each.collect::<Tried<Vec<_>>>()?;
    require!(arrays.iter().any(|array| array.known().is_none()), "its result depends on no input");
    Ok(arrays)
}

fn outside_table(table: &Indices, problem: &str) -> super::fault::Fault {
    let Indices { input, rows, origin, .. } = table;
    Kind::Error
        .because(format!("s_elect: {input} picks from 1 to {rows}, and {problem}"))
        .at(*origin)
}

/// Runs are comparable only if this is the same, so it covers the shapes and the source that is used.
fn description(world: &World, signature: &Signature, options: &Options) -> String {
    let mut parts: Vec<String> =
        signature.inputs.iter().map(|i| format!("{} {}", i.name, i.declared)).collect();
    let mut digests: Vec<u64> =
        world.evaluated.iter().map(|&id| world.sources.item(id).digest).collect();
    for resident in &options.residents {
        let value = world.value(super::sources::ItemId::END, &resident.name[..].into());
        let shape = value.and_then(|value| value.array().ok()).map(|array| &array.shape[..]);
        let shape = shape_text(shape.unwrap_or_default().iter().map(ToString::to_string));
        let random = if resident.is_random() { "random " } else { "" };
        parts.push(format!("{random}{} {shape}", resident.name));
    }
    // The order of the flags makes no difference.
    let (inputs, residents) = parts.split_at_mut(signature.inputs.len());
    [inputs, residents].into_iter().for_each(|parts| parts.sort());
    digests.sort_unstable();
    let digest = xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&digests)) as u32;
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
        let instance = self.instance(point).ok();
        for (input, array) in self.signature.inputs.iter().zip(inputs) {
            let table = instance.as_ref().and_then(|instance| instance.table(&input.name, false));
            input.declared.fill(
                array,
                1.0,
                table.map_or(DEFAULT_TOP, |table| table.rows as i64),
                random,
            );
        }
    }

    fn residents_digest(&self, point: &Point) -> u64 {
        self.instance(point).map_or(0, |instance| instance.lowered.digest())
    }

    fn origins(&self, point: &Point) -> Vec<Vec<String>> {
        self.instance(point)
            .map(|instance| quotes(&self.world.sources, &instance.lowered))
            .unwrap_or_default()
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
