//! The operators. Each file has a table of its own, with the attributes that each understands.

mod activations;
mod arithmetic;
mod attention;
mod call;
mod classical;
mod einsum;
mod folded;
mod indexing;
mod making;
mod norms;
mod products;
mod quantised;
mod recurrent;
mod reductions;
mod resize;
mod scatter;
mod shapes;
mod transposed;
mod windows;

use std::collections::BTreeMap;

use call::Lowering;
pub use call::{Call, Export};
pub use making::stored;
use overtake_array::text;

use super::Tried;
use super::proto::{Node, is_standard};
use super::tensor::Tensor;

/// Of each unsupported operator.
const NAMED_NODES: usize = 3;

fn all() -> impl Iterator<Item = (&'static str, &'static str, Lowering)> {
    let tables = [
        activations::OPERATORS,
        arithmetic::OPERATORS,
        attention::OPERATORS,
        classical::OPERATORS,
        einsum::OPERATORS,
        folded::OPERATORS,
        quantised::OPERATORS,
        recurrent::OPERATORS,
        resize::OPERATORS,
        scatter::OPERATORS,
        transposed::OPERATORS,
        indexing::OPERATORS,
        making::OPERATORS,
        norms::OPERATORS,
        products::OPERATORS,
        reductions::OPERATORS,
        shapes::OPERATORS,
        windows::OPERATORS,
    ];
    tables.into_iter().flatten().map(|&(words, lowering)| {
        let (name, attributes) = words.split_once(' ').unwrap_or((words, ""));
        (name, attributes, lowering)
    })
}

/// Each operator's name, and those of its attributes.
#[cfg(test)]
pub fn names() -> impl Iterator<Item = (&'static str, &'static str)> {
    all().map(|(name, attributes, _)| (name, attributes))
}

/// The error names what is unsupported. An unknown attribute could change the meaning.
fn find(node: &Node) -> Result<Lowering, String> {
    let Node { operator, domain, .. } = node;
    let operator =
        if is_standard(domain) { operator.clone() } else { format!("{domain}.{operator}") };
    let (_, known, lowering) =
        all().find(|(name, ..)| *name == operator).ok_or(operator.clone())?;
    match node
        .attributes
        .iter()
        .find(|attribute| known.split(' ').all(|name| name != attribute.name))
    {
        Some(unknown) => Err(format!("{operator} with {}", unknown.name)),
        None => Ok(lowering),
    }
}

pub fn require_supported(nodes: &[Node]) -> Tried<()> {
    let mut lacking: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for node in nodes {
        if let Err(what) = find(node) {
            lacking.entry(what).or_default().push(node.title());
        }
    }
    let each = lacking.iter().map(|(what, nodes)| {
        let named = nodes[..nodes.len().min(NAMED_NODES)].join(", ");
        match nodes.len().saturating_sub(NAMED_NODES) {
            0 => format!("{what} ({named})"),
            others => format!("{what} ({named} and {} more)", text::count(others as u64)),
        }
    });
    let names = Vec::from_iter(lacking.keys().map(String::as_str)).join(", ");
    let nodes = each.collect::<Vec<_>>().join("\n  ");
    require!(lacking.is_empty(), "these operators are not supported: {names}\n  {nodes}");
    Ok(())
}

impl<'g> Call<'g> {
    /// It may give fewer results than the node names.
    pub fn lower(&self) -> Tried<Vec<Tensor<'g>>> {
        let results = match find(self.node)? {
            Lowering::One(lower) => vec![lower(self)?],
            Lowering::Many(lower) => lower(self)?,
        };
        self.graph.take_fault().map(|()| results)
    }
}
