//! A model's file, decoded, and checked as far as that needs no sizes.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use overtake_array::{Precision, text};
use prost::Message;
use prost::bytes::Bytes;

use super::branches::Flattened;
use super::element::Element;
use super::proto::{self, Node};
use super::weights::{LFS_POINTER, Weights, is_lfs_pointer};
use super::{Tried, limits, operators};

pub struct File {
    pub path: PathBuf,
    pub opset: i64,
    /// That of most of its weights.
    pub precision: Precision,
    /// Those that the outputs need, each after what it reads.
    pub nodes: Vec<Node>,
    pub weights: HashMap<String, Weights>,
    /// Without those that an initialiser gives a value.
    pub inputs: Vec<proto::Port>,
    pub outputs: Vec<proto::Port>,
}

/// That of most of its weights; or with none, of its first real input.
fn own_precision(graph: &proto::Graph) -> Precision {
    let real = |code: i32| match Element::from_code(code.into()) {
        Ok(Element::Real(precision)) => Some(precision),
        _ => None,
    };
    let items = |precision: &Precision| -> f64 {
        let in_precision =
            graph.initializers.iter().filter(|t| real(t.element) == Some(*precision));
        in_precision.map(|tensor| tensor.shape.iter().map(|&n| n as f64).product::<f64>()).sum()
    };
    let all = [Precision::F16, Precision::F64, Precision::F32].into_iter();
    let most = all.filter(|p| items(p) > 0.0).max_by(|a, b| items(a).total_cmp(&items(b)));
    most.or_else(|| graph.inputs.iter().find_map(|port| real(port.tensor()?.element)))
        .unwrap_or_default()
}

pub fn damaged(detail: impl std::fmt::Display) -> String {
    format!("it is truncated, or is no ONNX model ({detail}); copy or export it again")
}

fn decode(path: &Path) -> Tried<(proto::Graph, i64)> {
    let unreadable = |error| format!("cannot read it: {error}");
    let metadata = std::fs::metadata(path).map_err(unreadable)?;
    require!(metadata.is_file(), "it is not a file");
    require!(
        metadata.len() <= limits::FILE_BYTES,
        "it has {}, and the limit is 2 GiB; save its weights as external data",
        text::bytes(metadata.len())
    );
    let bytes = Bytes::from(std::fs::read(path).map_err(unreadable)?);
    require!(!bytes.is_empty(), "it is empty");
    require!(!is_lfs_pointer(&bytes), "it {LFS_POINTER}");
    let model = proto::Model::decode(bytes).map_err(|_| damaged("it cannot be decoded"))?;
    let graph = model.graph.ok_or_else(|| damaged("it has no graph"))?;
    require!(!model.opsets.is_empty(), "{}", damaged("it names no opset"));
    let standard = model.opsets.iter().filter(|opset| proto::is_standard(&opset.domain));
    Ok((graph, standard.map(|opset| opset.version).max().unwrap_or(i64::MAX)))
}

impl File {
    pub fn open(path: &Path) -> Tried<Self> {
        let (mut graph, opset) = decode(path)?;
        let first = limits::FIRST_OPSET;
        require!(
            opset >= first,
            "it has opset {opset}, and the oldest that is read is {first}; export it again, or \
             use onnx.version_converter"
        );
        let precision = own_precision(&graph);
        let mut inputs = std::mem::take(&mut graph.inputs);
        let outputs = std::mem::take(&mut graph.outputs);
        let results: Vec<String> = outputs.iter().map(|port| port.name.clone()).collect();
        let mut flattened = Flattened::default();
        flattened.add(graph, 0)?;
        let Flattened { nodes, initializers, .. } = flattened;
        let stored: HashSet<&str> = initializers.iter().map(|t| t.name.as_str()).collect();
        inputs.retain(|port| !stored.contains(port.name.as_str()));
        limits::require_at_most(inputs.len(), limits::PORTS, "inputs")?;
        limits::require_at_most(outputs.len(), limits::PORTS, "outputs")?;

        let given = stored.iter().copied().chain(inputs.iter().map(|port| port.name.as_str()));
        let nodes = in_order(nodes, &results, &given.collect())?;
        operators::require_supported(&nodes)?;
        require!(!inputs.is_empty(), "it has no input, so there is nothing to measure");
        require!(!outputs.is_empty(), "it has no output");

        let read: HashSet<&String> = nodes.iter().flat_map(|n| &n.inputs).chain(&results).collect();
        let weights = initializers.iter().filter(|t| read.contains(&t.name)).map(|tensor| {
            let name = tensor.name.clone();
            let weights = Weights::new(tensor, path).map_err(|e| format!("{name}: {e}"))?;
            Ok((name, weights))
        });
        let weights = weights.collect::<Tried<_>>()?;
        Ok(Self { path: path.to_owned(), opset, precision, nodes, weights, inputs, outputs })
    }

    /// Of its operators, their wiring and its weights' shapes, and not of names or trained values.
    pub fn digest(&self) -> u64 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        let mut numbers: HashMap<&str, usize> = HashMap::new();
        for node in &self.nodes {
            hasher.update(node.operator.as_bytes());
            node.attributes.iter().for_each(|a| hasher.update(&a.encode_to_vec()));
            for name in node.inputs.iter().chain(&node.outputs) {
                let next = numbers.len();
                let weights = self.weights.get(name);
                let whole = weights.filter(|w| !w.element.is_real()).map(|w| w.digest(""));
                let wiring =
                    (numbers.entry(name).or_insert(next), weights.map(|w| &w.shape), whole);
                hasher.update(format!("{wiring:?}").as_bytes());
            }
        }
        hasher.digest()
    }
}

/// The nodes that `outputs` need, in the file's order as far as that lets each follow what it reads.
fn in_order(nodes: Vec<Node>, outputs: &[String], given: &HashSet<&str>) -> Tried<Vec<Node>> {
    let mut makers: HashMap<&str, usize> = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            let is_new = makers.insert(name, index).is_none() && !given.contains(name.as_str());
            require!(is_new, "two things define {name}");
        }
    }
    let maker = |name: &String| makers.get(name.as_str()).copied();
    let mut waits: Vec<Option<usize>> = vec![None; nodes.len()];
    let mut readers = vec![Vec::new(); nodes.len()];
    let mut pending: Vec<usize> = outputs.iter().filter_map(maker).collect();
    while let Some(index) = pending.pop() {
        if waits[index].is_none() {
            let earlier: Vec<usize> = nodes[index].inputs.iter().filter_map(maker).collect();
            earlier.iter().for_each(|&source| readers[source].push(index));
            waits[index] = Some(earlier.len());
            pending.extend(earlier);
        }
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&index| waits[index] == Some(0)).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &reader in &readers[index] {
            waits[reader] = waits[reader].map(|count| count - 1);
            ready.extend((waits[reader] == Some(0)).then_some(Reverse(reader)));
        }
    }
    if let Some(stuck) = waits.iter().position(|count| count.is_some_and(|count| count > 0)) {
        return Err(format!("its nodes form a cycle, which {} waits for", nodes[stuck].title()));
    }
    let mut nodes: Vec<Option<Node>> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|index| nodes[index].take()).collect())
}
