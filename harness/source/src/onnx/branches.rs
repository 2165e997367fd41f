//! Takes the branches of each `If` into the graph around it. The node then reads its condition, the
//! results of one branch and those of the other, and chooses among them.

use std::collections::HashSet;

use prost::Message;

use super::file::damaged;
use super::proto::{self, Node, is_standard};
use super::{Tried, limits};

/// A graph's nodes and initialisers, with those of all its branches.
#[derive(Default)]
pub struct Flattened {
    pub nodes: Vec<Node>,
    pub initializers: Vec<proto::Tensor>,
    counted: usize,
    branches: usize,
}

impl Flattened {
    pub fn add(&mut self, graph: proto::Graph, depth: usize) -> Tried<()> {
        require!(graph.sparse_initializers.is_empty(), "sparse initialisers are not supported");
        self.counted += graph.nodes.len();
        limits::require_at_most(self.counted, limits::NODES, "nodes")?;
        limits::require_at_most(depth, limits::NESTING, "branches within branches")?;
        self.initializers.extend(graph.initializers);
        for bytes in graph.nodes {
            let mut node = Node::decode(bytes).map_err(|_| damaged("a node cannot be decoded"))?;
            if node.operator == "If" && is_standard(&node.domain) {
                for side in ["then_branch", "else_branch"] {
                    let at = node.attributes.iter().position(|attribute| attribute.name == side);
                    let branch =
                        at.map(|at| proto::Graph::decode(node.attributes.remove(at).graph));
                    let branch = branch.and_then(Result::ok);
                    let branch = branch.ok_or_else(|| damaged("an If lacks a branch"))?;
                    node.inputs.extend(self.add_branch(branch, depth + 1)?);
                }
            }
            self.nodes.push(node);
        }
        Ok(())
    }

    /// Returns the names of its results. Branches may use the same names, so each one's get a mark.
    fn add_branch(&mut self, mut branch: proto::Graph, depth: usize) -> Tried<Vec<String>> {
        let mut results: Vec<String> = branch.outputs.drain(..).map(|port| port.name).collect();
        let first_node = self.nodes.len();
        let first_stored = self.initializers.len();
        self.add(branch, depth)?;
        self.branches += 1;
        let nodes = &mut self.nodes[first_node..];
        let stored = &mut self.initializers[first_stored..];
        let made = nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty());
        let own: HashSet<String> = made.chain(stored.iter().map(|t| &t.name)).cloned().collect();
        let wires =
            nodes.iter_mut().flat_map(|node| node.inputs.iter_mut().chain(&mut node.outputs));
        let names = wires.chain(stored.iter_mut().map(|t| &mut t.name)).chain(&mut results);
        for name in names.filter(|name| own.contains(*name)) {
            *name += &format!(" (branch {})", self.branches);
        }
        Ok(results)
    }
}
