//! Damaged and random models get a result or a refusal, and never a panic. The answers are tested
//! through the command line, against NumPy and ONNX Runtime.

use std::collections::BTreeSet;
use std::path::Path;

use overtake_array::{Array, Port, SplitMix64, Workload};
use overtake_plan::{Plan, RowWise, Target};
use prost::Message;

use super::proto::{self, Attribute, Dimension, Node};
use super::{Model, Options, operators};
use crate::testing::{Tested, batch, call, rounds};

const USUAL: [i64; 8] = [0, 1, 1, 2, 2, 3, -1, -2];
const EXTREME: [i64; 6] = [i64::MIN, i64::MAX, 1 << 20, 1 << 31, 1 << 40, -(1 << 40)];
const REALS: [f32; 7] = [0.0, 0.5, 2.0, -1.5, f32::MAX, f32::NEG_INFINITY, f32::NAN];
const WORDS: [&str; 6] = ["SAME_UPPER", "VALID", "reflect", "edge", "wrap", "tanh"];
const LISTS: [&str; 9] = [
    "axes",
    "perm",
    "split",
    "pads",
    "strides",
    "dilations",
    "kernel_shape",
    "value_ints",
    "value_floats",
];

/// A larger program is only planned.
const LARGEST_CALLED: usize = 1 << 16;

struct Maker(SplitMix64);

impl Maker {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.below(choices.len())].clone()
    }

    fn int(&mut self) -> i64 {
        if self.0.below(8) == 0 { self.pick(&EXTREME) } else { self.pick(&USUAL) }
    }

    fn tensor(&mut self, name: String) -> proto::Tensor {
        let shapes: [&[i64]; 9] = [&[], &[], &[1], &[1], &[2], &[4], &[0], &[4, 2], &[2, 2, 1, 2]];
        let shape = self.pick(&shapes).to_vec();
        let element = self.pick(&[1, 1, 7, 7, 7, 6, 9]);
        let mut tensor = proto::Tensor { name, element, shape, ..Default::default() };
        for _ in 0..tensor.shape.iter().product() {
            match element {
                1 => tensor.floats.push(self.pick(&REALS)),
                _ => tensor.int64s.push(self.int()),
            }
        }
        tensor
    }

    /// Without a kind, so that it serves as any.
    fn attribute(&mut self, name: &str) -> Attribute {
        let count = if LISTS.contains(&name) { self.pick(&[1, 2, 2, 4]) } else { 0 };
        Attribute {
            name: name.to_owned(),
            float: self.pick(&REALS),
            int: if name == "to" { self.pick(&[1, 2, 6, 7, 9]) } else { self.int() },
            text: self.pick(&WORDS).into(),
            tensor: Some(self.tensor(String::new())),
            floats: (0..count).map(|_| self.pick(&REALS)).collect(),
            ints: (0..count).map(|_| self.int()).collect(),
            ..Default::default()
        }
    }

    fn node(&mut self, known: &[String], made: &str) -> Node {
        let (operator, attributes) = self.pick(&operators::names().collect::<Vec<_>>());
        let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
        let mut node =
            Node { operator: operator.to_owned(), domain: domain.to_owned(), ..Default::default() };
        // The first is mostly an input or a result, and the others are mostly stored.
        let latest = &known[known.len() - if self.0.below(4) == 0 { known.len() } else { 3 }..];
        node.inputs.push(self.pick(latest));
        let others = self.pick(&[0, 0, 1, 1, 1, 2, 2, 3, 4]);
        node.inputs.extend((0..others).map(|_| self.pick(known)));
        node.outputs.push(made.to_owned());
        for name in attributes.split_whitespace() {
            if self.0.below(3) == 0 || name == "kernel_shape" {
                node.attributes.push(self.attribute(name));
            }
        }
        node
    }

    fn graph(&mut self) -> proto::Graph {
        let inputs = vec![port("n", 7, &[2]), port("m", 1, &[4]), port("x", 1, &[2, 3, 4])];
        let initializers: Vec<_> = (0..8).map(|nth| self.tensor(format!("w{nth}"))).collect();
        proto::Graph { inputs, initializers, ..Default::default() }
    }
}

fn port(name: &str, element: i32, row: &[i64]) -> proto::Port {
    let lengths = [None].into_iter().chain(row.iter().copied().map(Some));
    let dimensions = lengths.map(|length| Dimension { length, name: "N".to_owned() }).collect();
    let tensor = proto::TensorType { element, shape: Some(proto::Shape { dimensions }) };
    proto::Port { name: name.to_owned(), kind: Some(proto::Type { tensor: Some(tensor) }) }
}

fn encoded(graph: &proto::Graph, version: i64) -> Vec<u8> {
    let opsets = vec![proto::Opset { domain: String::new(), version }];
    proto::Model { graph: Some(graph.clone()), opsets }.encode_to_vec()
}

/// Does all that a run would ask of a model.
fn exercise(path: &Path, bytes: &[u8]) -> Tested {
    std::fs::write(path, bytes).map_err(|error| error.to_string())?;
    let model = Model::open(path, &Options::default())?;
    let point = batch(2);
    let program = model.program(&point).map_err(|error| error.to_string())?;
    Plan::new(
        &RowWise::analyse(&program).map_or(program.clone(), |rows| rows.with_rows(1)),
        Target::default(),
    );
    if program.nodes().iter().any(|node| node.elements() > LARGEST_CALLED) {
        return Err("it is too large to call".to_owned());
    }
    let mut inputs: Vec<Array> = program.fresh().iter().map(Port::zeros).collect();
    model.draw(&point, &mut SplitMix64::new(1), &mut inputs);
    model.rehearse(&point, Some(&inputs)).map_err(|error| error.to_string())?;
    call(&model, &point, &inputs).map(drop)
}

#[test]
fn no_model_leads_to_a_panic() -> Tested {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let path = folder.path().join("t.onnx");
    let mut accepted = BTreeSet::new();
    for seed in rounds(600) {
        let mut maker = Maker(SplitMix64::new(seed));
        let mut graph = maker.graph();
        let opset = maker.pick(&[9, 11, 21]);
        let stored = graph.initializers.iter().map(|tensor| tensor.name.clone());
        let mut known: Vec<_> = stored.chain(graph.inputs.iter().map(|p| p.name.clone())).collect();
        for nth in 0..24 {
            let made = format!("v{nth}");
            let mut longer = graph.clone();
            let node = maker.node(&known, &made);
            longer.nodes.push(node.encode_to_vec().into());
            longer.outputs = vec![proto::Port { name: made.clone(), kind: None }];
            let outcome = std::panic::catch_unwind(|| exercise(&path, &encoded(&longer, opset)));
            if outcome.map_err(|_| format!("seed {seed}: {node:?}"))?.is_ok() {
                accepted.insert((node.domain, node.operator));
                known.push(made);
                graph = longer;
            }
        }
        let whole = encoded(&graph, opset);
        assert!(exercise(&path, &whole[..maker.0.below(whole.len())]).is_err(), "seed {seed}");
        for _ in 0..8 {
            let mut damaged = whole.clone();
            let at = maker.0.below(whole.len());
            damaged[at] = maker.0.next_u64() as u8;
            _ = exercise(&path, &damaged);
        }
    }
    assert!(
        accepted.len() * 10 >= operators::names().count() * 8,
        "only {accepted:?} were reached"
    );
    Ok(())
}

#[test]
fn the_manual_lists_every_operator_and_no_other() -> Tested {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/onnx.md");
    let page = std::fs::read_to_string(page).map_err(|error| error.to_string())?;
    let section = page.split("## Operators").nth(1).ok_or("no section")?;
    let table = section.lines().skip_while(|line| !line.starts_with("|-")).skip(1);
    let cells = table.map_while(|line| line.split('|').nth(2));
    let listed: BTreeSet<&str> = cells.flat_map(|cell| cell.split(',')).map(str::trim).collect();
    assert_eq!(listed, operators::names().map(|(name, _)| name).collect());
    Ok(())
}
