//! A model at one point: each node in turn, and then the program.

use std::collections::HashMap;

use overtake_array::ir::{Op, Role};
use overtake_array::{Point, Precision};

use super::emit::Emitted;
use super::file::File;
use super::graph::Graph;
use super::inputs::Input;
use super::operators::{self, Call, Export};
use super::proto::Node;
use super::tensor::Tensor;
use super::{Tried, limits};

pub struct Lowered {
    /// Its first values are the inputs.
    pub graph: Graph,
    pub emitted: Emitted,
}

/// Such as `Conv /stem/Conv`.
pub fn label(node: &Node) -> String {
    format!("{} {}", node.operator, node.title())
}

pub fn lower(file: &File, inputs: &[Input], point: &Point, precision: Precision) -> Tried<Lowered> {
    let graph = Graph::new();
    let mut tensors: HashMap<&str, Tensor<'_>> = HashMap::new();
    for input in inputs {
        let name = input.name.clone();
        let dtype = input.element.dtype();
        let shape = input.shape(point);
        let value = limits::require_shape(&shape)
            .and_then(|()| graph.push(Op::Input { name, role: Role::Fresh, dtype, shape }))
            .map_err(|problem| format!("the input {}: {problem}", input.name))?;
        graph.name(value, &input.name);
        tensors.insert(&input.name, Tensor::new(&graph, input.element, value));
    }
    let find = |tensors: &HashMap<&str, _>, name: &str| match (
        tensors.get(name),
        file.weights.get(name),
    ) {
        (Some(tensor), _) => Ok(Tensor::clone(tensor)),
        (_, Some(weights)) => operators::stored(&graph, name, weights),
        _ => Err(missing(file, name)),
    };
    let export = Export { path: &file.path, opset: file.opset, precision: file.precision };
    for (index, node) in file.nodes.iter().enumerate() {
        graph.origin.set(Some(index));
        let inputs =
            node.inputs.iter().map(|name| (!name.is_empty()).then(|| find(&tensors, name)));
        let results = (inputs.map(Option::transpose).collect::<Tried<_>>())
            .and_then(|inputs| Call { graph: &graph, export, node, inputs }.lower())
            .map_err(|problem| format!("{}: {problem}", label(node)))?;
        for (name, result) in node.outputs.iter().zip(results) {
            result.name(name);
            tensors.insert(name, result);
        }
    }
    let outputs = file.outputs.iter().map(|name| {
        let value = find(&tensors, name).and_then(|tensor| tensor.plain());
        Ok((name.as_str(), value.map_err(|problem| format!("the output {name}: {problem}"))?))
    });
    let emitted = graph.emit(&outputs.collect::<Tried<Vec<_>>>()?, precision)?;
    Ok(Lowered { graph, emitted })
}

fn missing(file: &File, name: &str) -> String {
    let place = |node: &Node| node.outputs.iter().position(|output| output == name);
    match file.nodes.iter().find_map(|node| Some((label(node), place(node)? + 1))) {
        Some((node, place)) => format!("output {place} of {node} is not supported"),
        None => format!("nothing defines {name}"),
    }
}
