//! A file's own results, as one array program with no inputs.
//!
//! The host computes every value as X_eTaL would. All that a device can do is traced as well, and the
//! engine's results are the ones that are printed.

use std::path::Path;
use std::rc::Rc;

use overtake_array::{
    About, DType, Point, Precision, Program, SplitMix64, Workload, WorkloadError, text,
};

use super::arrays::{Array, Lowered, Operations, layout, real};
use super::fault::{Origin, Place, Tried};
use super::interpret::Value;
use super::limits::Budget;
use super::sources::ItemId;
use super::syntax::is_function;
use super::syntax::tree::{Pattern, Statement};
use super::world::{Shown, World};
use super::{Options, quotes};
use crate::file_name;

#[derive(Clone)]
pub struct Script(Rc<Evaluated>);

struct Evaluated {
    name: String,
    world: World,
    shown: Vec<Shown>,
    /// `None` if no result is a device's work.
    lowered: Option<Lowered>,
}

impl Script {
    pub fn open(path: &Path, options: &Options) -> Result<Self, String> {
        Self::within(Budget::FULL, path, options)
    }

    pub(super) fn within(budget: Budget, path: &Path, options: &Options) -> Result<Self, String> {
        let mut world = options.open(path)?;
        let (shown, lowered) = evaluate(&mut world, budget, options.precision)
            .map_err(|f| world.sources.describe(&f))?;
        let used = world.sources.used_by(&world.evaluated);
        if let Some(stray) = options.residents.iter().find(|r| !used.contains(r.name.as_str())) {
            return Err(format!("{}: it uses no variable {}", world.sources.label(), stray.name));
        }
        Ok(Self(Rc::new(Evaluated { name: file_name(path), world, shown, lowered })))
    }

    pub fn notices(&self) -> Vec<String> {
        self.0.world.notices()
    }

    pub fn needs_engine(&self) -> bool {
        self.0.lowered.is_some()
    }

    /// The results as X_eTaL prints them, and notices of those that are not the engine's, or that stray
    /// from X_eTaL's by more than `tolerance` of their scale.
    pub fn print(
        &self,
        outputs: &[overtake_array::Array],
        tolerance: f64,
    ) -> Result<(String, Vec<String>), String> {
        let Evaluated { world, shown, .. } = &*self.0;
        let mut printer = Printer { outputs: outputs.iter(), tolerance, strays: false };
        let mut printed = String::new();
        let mut on_host = Vec::new();
        let mut strays = Vec::new();
        for (place, value) in shown {
            let text =
                printer.value(value).map_err(|fault| fault.at(Origin::default().then(*place)));
            printed += &(text.map_err(|fault| world.sources.describe(&fault))? + "\n");
            on_host.extend(traced(value).is_empty().then_some(*place));
            strays.extend(std::mem::take(&mut printer.strays).then_some(*place));
        }
        let silent = "the file has no results of its own; to call a function, give --input";
        let notices = [
            shown.is_empty().then(|| silent.to_owned()),
            lines(&on_host).map(|lines| format!("{lines}: computed on the host, with no engine")),
            lines(&strays).map(|lines| {
                format!(
                    "{lines}: rounding makes this differ from X_eTaL's result; try --precision f64"
                )
            }),
        ];
        Ok((printed, notices.into_iter().flatten().collect()))
    }

    fn lowered(&self) -> Result<&Lowered, WorkloadError> {
        let label = self.0.world.sources.label();
        let problem = || {
            format!(
                "{label}: no result of its own needs an engine; to call a function, give --input"
            )
        };
        self.0.lowered.as_ref().ok_or_else(|| WorkloadError::Invalid(problem()))
    }
}

fn evaluate(
    world: &mut World,
    budget: Budget,
    precision: Precision,
) -> Tried<(Vec<Shown>, Option<Lowered>)> {
    let mut operations = Operations::new(budget);
    let mut shown = Vec::new();
    operations.both = true;
    for index in 0..world.sources.items(0).len() {
        let id = ItemId { file: 0, index };
        match &world.sources.item(id).statement {
            Statement::Binding(Pattern::Name(name), _) if is_function(name) => {}
            _ => shown.extend(world.evaluate(id, &mut operations)?),
        }
    }
    let mut outputs = Vec::new();
    let mut items = 0;
    for (place, value) in &shown {
        let name = format!("line{}", place.line);
        let origin = Origin::default().then(*place);
        items +=
            value.leaves().iter().map(|leaf| leaf.array().map_or(1, Array::count)).sum::<usize>();
        super::limits::require_printable(items).map_err(|fault| fault.at(origin))?;
        outputs.extend(traced(value).into_iter().map(|array| (name.clone(), origin, array)));
    }
    let lowered =
        (!outputs.is_empty()).then(|| operations.emit(&outputs, &[], precision)).transpose()?;
    Ok((shown, lowered))
}

fn traced(value: &Value) -> Vec<&Array> {
    value
        .leaves()
        .into_iter()
        .filter_map(|leaf| leaf.array().ok())
        .filter(|a| a.is_traced())
        .collect()
}

/// Such as `lines 3, 7 and 2 more`.
fn lines(places: &[Place]) -> Option<String> {
    const LISTED: usize = 8;
    let mut lines: Vec<String> = places.iter().map(|place| place.line.to_string()).collect();
    lines.dedup();
    let more = lines.len().saturating_sub(LISTED);
    let more =
        if more > 0 { format!(" and {} more", text::count(more as u64)) } else { String::new() };
    let noun = if lines.len() == 1 { "line" } else { "lines" };
    (!lines.is_empty())
        .then(|| format!("{noun} {}{more}", lines[..lines.len().min(LISTED)].join(", ")))
}

struct Printer<'a> {
    outputs: std::slice::Iter<'a, overtake_array::Array>,
    tolerance: f64,
    strays: bool,
}

impl Printer<'_> {
    fn value(&mut self, value: &Value) -> Tried<String> {
        let tuple = match value {
            Value::Array(array) | Value::Item(array, _) => return self.array(array),
            Value::Function(_) => return Ok("<function>".to_owned()),
            Value::Unit => return Ok("@".to_owned()),
            Value::Tuple(tuple) => tuple,
        };
        let parts = tuple.parts.iter().map(|part| self.value(part)).collect::<Tried<Vec<_>>>()?;
        if parts.iter().all(|part| !part.contains('\n')) {
            return Ok(format!("({})", parts.join(", ")));
        }
        let blocks = parts.iter().zip(1..).map(|(part, nth)| {
            format!("{nth}:{}{part}", if part.contains('\n') { '\n' } else { ' ' })
        });
        Ok(format!("({}\n)", blocks.collect::<Vec<_>>().join("\n, ")))
    }

    fn array(&mut self, array: &Array) -> Tried<String> {
        let Some(output) = array.is_traced().then(|| self.outputs.next()).flatten() else {
            return layout(array, real);
        };
        let computed = Array::stored(output);
        let ours = array.on_host()?;
        let theirs = computed.on_host()?;
        let pairs = || ours.cells().zip(theirs.cells());
        let reals = || pairs().map(|(ours, theirs)| (f64::from_bits(ours), f64::from_bits(theirs)));
        self.strays |= if output.dtype() == DType::Int {
            pairs().any(|(ours, theirs)| ours != theirs)
        } else {
            let allowed =
                self.tolerance * reals().fold(1.0, |scale, (ours, _)| ours.abs().max(scale));
            reals().any(|(ours, theirs)| (ours - theirs).abs() > allowed)
        };
        layout(
            &computed,
            |x| if output.dtype() == DType::Double { real(x) } else { real(x as f32) },
        )
    }
}

impl Workload for Script {
    fn about(&self) -> About {
        About::new(&self.0.name, 1, "calls", "The results of a program in X_eTaL", Vec::new())
    }

    fn program(&self, _point: &Point) -> Result<Program, WorkloadError> {
        Ok(self.lowered()?.program.clone())
    }

    fn residents(&self, _point: &Point) -> Result<Vec<overtake_array::Array>, WorkloadError> {
        Ok(self.lowered()?.arrays())
    }

    fn draw(
        &self,
        _point: &Point,
        _random: &mut SplitMix64,
        _inputs: &mut [overtake_array::Array],
    ) {
    }

    fn origins(&self, _point: &Point) -> Vec<Vec<String>> {
        self.lowered().map(|lowered| quotes(&self.0.world.sources, lowered)).unwrap_or_default()
    }
}
