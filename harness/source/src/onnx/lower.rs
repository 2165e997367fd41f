//! A model at one point: each node in turn, and then the program.

use std::collections::HashMap;

use overtake_array::ir::{Op, Role, Unary};
use overtake_array::{DType, Point, Precision};

use super::element::Element;
use super::emit::{Emitted, Output};
use super::file::File;
use super::graph::Graph;
use super::inputs::{Input, Kind, Signature, is_present};
use super::operators::{self, Call, Export};
use super::proto::Node;
use super::tensor::Tensor;
use super::{Tried, declared, limits};

/// How a model's types become a program's.
#[derive(Clone, Copy)]
pub struct Types {
    pub precision: Precision,
    /// Whether its f16 parts stay so, within a program in f32.
    pub keeps_halves: bool,
    pub keeps_narrow_ints: bool,
}

impl Types {
    pub const WIDEST: Self =
        Self { precision: Precision::F64, keeps_halves: false, keeps_narrow_ints: false };

    pub fn keeps(self, format: DType) -> bool {
        match format {
            DType::Half => self.keeps_halves,
            _ => self.keeps_narrow_ints || !format.is_int(),
        }
    }

    /// The type of an input or an output, unless it is the program's usual one.
    fn port(self, element: Element) -> Option<DType> {
        let narrow = if element == Element::F16 { Some(DType::Half) } else { element.narrow_int() };
        narrow.filter(|&format| self.keeps(format))
    }
}

pub struct Lowered {
    /// Its first values are the program's fresh inputs.
    pub graph: Graph,
    pub emitted: Emitted,
    /// By the program's fresh inputs: which of the signature's each is.
    pub fresh: Vec<usize>,
    /// Those of the reals that depend on an input.
    pub precisions: Vec<Precision>,
    pub notices: Vec<String>,
}

/// Such as `Conv /stem/Conv`.
pub fn label(node: &Node) -> String {
    format!("{} {}", node.operator, node.title())
}

/// The arrays so far, by name. A node that fails spoils only what needs it, which a branch that is not
/// taken does not.
struct Scope<'g> {
    graph: &'g Graph,
    file: &'g File,
    types: Types,
    tensors: HashMap<&'g str, Tried<Tensor<'g>>>,
    precisions: Vec<Precision>,
}

pub fn lower(file: &File, signature: &Signature, point: &Point, types: Types) -> Tried<Lowered> {
    let graph = Graph::new();
    let mut scope =
        Scope { graph: &graph, file, types, tensors: HashMap::new(), precisions: Vec::new() };
    let fresh = scope.add_inputs(signature, point)?;
    for (index, node) in file.nodes.iter().enumerate() {
        graph.origin.set(Some(index));
        scope.add_node(node);
    }
    let mut outputs = Vec::new();
    let mut notices = Vec::new();
    for port in &file.outputs {
        let name = port.name.as_str();
        let tensor = scope.find(name)?;
        if is_present(name) && (signature.keeps_cache || tensor.count() == 0) {
            continue;
        }
        let within = |problem| format!("the output {name}: {problem}");
        notices.extend(declared::check(port, &tensor.shape, signature, point).map_err(within)?);
        let value = tensor.plain().map_err(within)?;
        outputs.push(Output { name, value, dtype: types.port(tensor.element) });
    }
    let precisions = scope.precisions;
    let emitted = graph.emit(&outputs, types)?;
    Ok(Lowered { graph, emitted, fresh, precisions, notices })
}

impl<'g> Scope<'g> {
    /// Returns which of them are fresh.
    fn add_inputs(&mut self, signature: &'g Signature, point: &Point) -> Tried<Vec<usize>> {
        let inputs = &signature.inputs;
        let has_items = |input: &Input| !input.shape(point).contains(&0);
        let is_fresh = |input: &Input| match input.kind {
            Kind::Plain => true,
            Kind::Cache => !signature.keeps_cache && has_items(input),
            Kind::Switch(_) => false,
        };
        let (fresh, others): (Vec<usize>, Vec<usize>) =
            (0..inputs.len()).partition(|&at| is_fresh(&inputs[at]));
        let reads_cache = inputs.iter().all(|input| input.kind != Kind::Cache || has_items(input));
        for input in fresh.iter().chain(&others).map(|&at| &inputs[at]) {
            let Input { name, element, kind, .. } = input;
            let shape = input.shape(point);
            let tensor = limits::require_shape(&shape).and_then(|()| match kind {
                Kind::Switch(is_on) => {
                    let is_on = is_on.unwrap_or(reads_cache).into();
                    Tensor::of_ints(self.graph, &[], &[is_on])?.typed(*element).expanded(&shape)
                }
                Kind::Cache if !has_items(input) => Ok(Tensor::empty(self.graph, *element, &shape)),
                _ => {
                    let role = if is_fresh(input) { Role::Fresh } else { Role::Resident };
                    let dtype = self.types.port(*element).unwrap_or(element.dtype());
                    let value =
                        self.graph.push(Op::Input { name: name.clone(), role, dtype, shape })?;
                    Ok(Tensor::new(self.graph, *element, value))
                }
            });
            self.define(name, tensor.map_err(|problem| format!("the input {name}: {problem}"))?);
        }
        Ok(fresh)
    }

    fn define(&mut self, name: &'g str, tensor: Tensor<'g>) {
        if let Element::Real(precision) = tensor.element
            && !tensor.is_known()
            && !self.precisions.contains(&precision)
        {
            self.precisions.push(precision);
        }
        tensor.name(name);
        self.tensors.insert(name, Ok(tensor));
    }

    fn find(&self, name: &str) -> Tried<Tensor<'g>> {
        match (self.tensors.get(name), self.file.weights.get(name)) {
            (Some(tensor), _) => tensor.clone(),
            (_, Some(weights)) => operators::stored(self.graph, name, weights),
            _ => Err(missing(self.file, name)),
        }
    }

    fn add_node(&mut self, node: &'g Node) {
        match self.results(node) {
            Ok(results) => {
                node.outputs.iter().zip(results).for_each(|(name, it)| self.define(name, it))
            }
            Err(problem) => {
                self.tensors
                    .extend(node.outputs.iter().map(|name| (name.as_str(), Err(problem.clone()))));
            }
        }
    }

    fn results(&self, node: &'g Node) -> Tried<Vec<Tensor<'g>>> {
        let within = |problem| format!("{}: {problem}", label(node));
        let mut names = &node.inputs[..];
        // Of an `If`, only the branch that is taken has to work.
        if let ("If", [condition, branches @ ..]) = (node.operator.as_str(), names) {
            let (then, otherwise) = branches.split_at(branches.len() / 2);
            let is_met = self.find(condition)?.number("condition").map_err(within)? != 0.0;
            names = if is_met { then } else { otherwise };
        }
        let inputs = names.iter().map(|name| (!name.is_empty()).then(|| self.find(name)));
        let inputs = inputs.map(Option::transpose).collect::<Tried<_>>()?;
        let export = Export { path: &self.file.path, opset: self.file.opset };
        let results = Call { graph: self.graph, export, node, inputs }.lower();
        let rounded = results.and_then(|all| all.into_iter().map(|it| self.rounded(it)).collect());
        rounded.map_err(within)
    }

    /// In a model of several formats, each result in f16 is rounded to that.
    fn rounded(&self, tensor: Tensor<'g>) -> Tried<Tensor<'g>> {
        let must_round = self.types.keeps_halves
            && tensor.element == Element::F16
            && tensor.count() > 0
            && self.graph.format(tensor.compact(tensor.order())?) != Some(DType::Half);
        if must_round { tensor.map(|x| x.apply(Unary::ToHalf)) } else { Ok(tensor) }
    }
}

fn missing(file: &File, name: &str) -> String {
    let place = |node: &Node| node.outputs.iter().position(|output| output == name);
    match file.nodes.iter().find_map(|node| Some((label(node), place(node)? + 1))) {
        Some((node, place)) => format!("output {place} of {node} is not supported"),
        None => format!("nothing defines {name}"),
    }
}
