//! A call at one point, lowered to an array program.

use overtake_array::{DType, Point, Precision};

use super::entry::Entry;
use super::signature::{Outcome, Signature};
use crate::xetal::arrays::{Array, Indices, Lowered, Operations, Type};
use crate::xetal::fault::{Fault, Kind, Origin, Tried, error, require};
use crate::xetal::interpret::Value;
use crate::xetal::limits::Budget;
use crate::xetal::syntax::tree::Name;
use crate::xetal::world::World;
use crate::{Declared, Typed};

pub(super) struct Instance {
    /// With the point's sizes, and all evaluated that follows from no input.
    pub world: World,
    /// By input.
    pub declared: Vec<Declared>,
    /// Each state's first contents.
    pub states: Vec<(Name, Value)>,
    pub outcomes: Vec<Outcome>,
    /// By leaf of the outcomes: whether the program gives it.
    pub are_outputs: Vec<bool>,
    pub lowered: Lowered,
    indices: Vec<Indices>,
}

/// The inputs' types. One that was given none is like the variable of its name.
pub(super) fn declared(
    signature: &Signature,
    world: &mut World,
    has_batch: bool,
) -> Tried<Vec<Declared>> {
    let mut operations = Operations::new(Budget::FULL);
    let mut first_rows = None;
    let each = signature.inputs.iter().map(|input| {
        let name = &input.name;
        let range = match &input.declared {
            Typed::As(declared) => return Ok(declared.clone()),
            Typed::AsBound { range } => range,
        };
        let Some(value) = world.last_value(&name.as_str().into(), &mut operations)? else {
            return error(format!(
                "it binds no variable {name}, so give its type, as in --input '{name}=f32[batch,8]'"
            ));
        };
        let within = |fault: Fault| fault.within(&format!("--input {name}"));
        let array = value.array().and_then(Array::to_stored).map_err(within)?;
        let rows = array.shape().first().copied();
        first_rows = first_rows.or(rows);
        let has_batch = has_batch && rows.is_some() && rows == first_rows;
        Declared::like(&array, has_batch, range).map_err(|e| within(Kind::Error.because(e)))
    });
    each.collect()
}

impl Instance {
    pub fn new(
        signature: &Signature,
        mut world: World,
        declared: Vec<Declared>,
        point: &Point,
        precision: Precision,
    ) -> Tried<Self> {
        signature.prepare(&mut world, &[])?;
        let mut operations = Operations::new(Budget::FULL);
        let mut states = Vec::new();
        for name in &signature.states {
            let Some(first) = world.last_value(name, &mut operations)? else {
                return error(format!(
                    "--state {name} needs a variable, or --resident {name}=FILE"
                ));
            };
            states.push((name.clone(), first));
        }

        let origin = Origin::default().then(signature.place);
        *operations.origin() = origin;
        let mut arrays = Vec::new();
        for (input, declared) in signature.inputs.iter().zip(&declared) {
            let kind = if declared.dtype() == DType::Int { Type::Int } else { Type::Float };
            let array = operations.input(&input.name, kind, &declared.shape(point));
            arrays.push((
                input.name.as_str().into(),
                array.map_err(|f| f.within(&input.name))?.into(),
            ));
        }
        for (name, first) in &states {
            let mut keep = |leaf: &Value| Ok(operations.state(name, leaf.array()?)?.into());
            let kept = first.with_leaves(&mut keep);
            arrays.push((name.clone(), kept.map_err(|f| f.within(&format!("--state {name}")))?));
        }
        let outcomes = signature.call(&world, &mut operations, &arrays)?;

        let kept = arrays[declared.len()..].iter().flat_map(|(_, value)| value.leaves());
        let kept = kept.map(Value::array).collect::<Tried<Vec<_>>>()?;
        let within = |fault: Fault| match &signature.entry {
            Entry::Function { name, .. } => fault.within(name).at(origin),
            _ => fault,
        };
        let Sorted { outputs, are_outputs, updates } =
            sort(&outcomes, &kept, &signature.entry).map_err(within)?;
        let lowered = operations.emit(&outputs, &updates, precision)?;
        let indices = operations.indices;
        let instance = Self { world, declared, states, outcomes, are_outputs, lowered, indices };
        for (input, declared) in signature.inputs.iter().zip(&instance.declared) {
            if let (Some(table), Some((low, high))) =
                (instance.table(&input.name, false), declared.whole_range())
                && (low < 1 || high > table.rows as i64)
            {
                return Err(outside_table(table, &format!("its range is {low}..{high}")));
            }
        }
        Ok(instance)
    }

    /// The shortest table that an input picks rows from. With `wholly`, all its items must do so.
    pub fn table(&self, input: &str, wholly: bool) -> Option<&Indices> {
        let uses = self.indices.iter().filter(|used| used.input == input && (used.all || !wholly));
        uses.min_by_key(|used| used.rows)
    }
}

/// What becomes of each array that a call gives.
struct Sorted<'a> {
    outputs: Vec<(String, Origin, &'a Array)>,
    are_outputs: Vec<bool>,
    updates: Vec<[&'a Array; 2]>,
}

/// Each state takes the next result of its type and shape. The other results are the outputs, but at the
/// top level only those that follow from an input. If none is left, the first state is read back, so that
/// there is something to check.
fn sort<'a>(outcomes: &'a [Outcome], states: &[&'a Array], entry: &Entry) -> Tried<Sorted<'a>> {
    let is_function = matches!(entry, Entry::Function { .. });
    let mut sorted = Sorted { outputs: Vec::new(), are_outputs: Vec::new(), updates: Vec::new() };
    for Outcome { name, origin, value } in outcomes {
        for leaf in value.leaves() {
            let numbers =
                leaf.array().ok().filter(|array| array.kind.is_number() && array.count() > 0);
            require!(
                numbers.is_some() || !is_function,
                "its result is {leaf}, and should be numbers"
            );
            let numbers = numbers.filter(|array| is_function || array.known().is_none());
            let update = states.get(sorted.updates.len()).zip(numbers).filter(|(state, array)| {
                state.shape == array.shape && state.kind == array.settled().kind
            });
            let output = numbers.filter(|_| update.is_none());
            sorted.updates.extend(update.map(|(&state, array)| [state, array]));
            sorted.outputs.extend(output.map(|array| (name.clone(), *origin, array)));
            sorted.are_outputs.push(output.is_some());
        }
    }
    if let Some(state) = states.get(sorted.updates.len()) {
        return error(format!(
            "a state is {state}, and no result is left to replace it; give the new states in order"
        ));
    }
    if let ([], [[_, first], ..]) = (&sorted.outputs[..], &sorted.updates[..]) {
        sorted.outputs.push(("state".to_owned(), outcomes[0].origin, first));
    }
    let is_work = sorted.outputs.iter().any(|(.., array)| array.known().is_none());
    require!(is_work, "its result depends on no input");
    Ok(sorted)
}

pub(super) fn outside_table(table: &Indices, problem: &str) -> Fault {
    let Indices { input, rows, origin, .. } = table;
    Kind::Error
        .because(format!("s_elect: {input} picks from 1 to {rows}, and {problem}"))
        .at(*origin)
}
