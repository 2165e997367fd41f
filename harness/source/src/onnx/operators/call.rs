//! What an operator is given: one node's inputs and attributes.

use std::path::Path;

use super::super::Tried;
use super::super::graph::Graph;
use super::super::proto::{Attribute, Node};
use super::super::tensor::Tensor;

#[derive(Clone, Copy)]
pub enum Lowering {
    One(for<'g> fn(&Call<'g>) -> Tried<Tensor<'g>>),
    Many(for<'g> fn(&Call<'g>) -> Tried<Vec<Tensor<'g>>>),
}

/// An operator's name followed by those of its attributes, and its lowering.
pub type Operator = (&'static str, Lowering);

/// How the model was exported.
#[derive(Clone, Copy)]
pub struct Export<'a> {
    pub path: &'a Path,
    pub opset: i64,
}

pub struct Call<'g> {
    pub graph: &'g Graph,
    pub export: Export<'g>,
    pub node: &'g Node,
    /// `None` where one is left out.
    pub inputs: Vec<Option<Tensor<'g>>>,
}

/// A negative one counts from the end.
pub fn axis_of(axis: i64, rank: usize) -> Tried<usize> {
    let count = rank as i64;
    require!((-count..count).contains(&axis), "there is no axis {axis} among {rank}");
    Ok(axis.rem_euclid(count) as usize)
}

pub fn axes_of(axes: &[i64], rank: usize) -> Tried<Vec<usize>> {
    let mut found = Vec::new();
    for &axis in axes {
        let axis = axis_of(axis, rank)?;
        require!(!found.contains(&axis), "axis {axis} is named twice");
        found.push(axis);
    }
    Ok(found)
}

impl<'g> Call<'g> {
    pub fn optional(&self, index: usize) -> Option<&Tensor<'g>> {
        self.inputs.get(index)?.as_ref()
    }

    pub fn input(&self, index: usize) -> Tried<&Tensor<'g>> {
        self.optional(index).ok_or_else(|| format!("it lacks its input {}", index + 1))
    }

    pub fn real(&self, index: usize) -> Tried<&Tensor<'g>> {
        let input = self.input(index)?;
        require!(input.element.is_real(), "it is not supported on {}", input.element);
        Ok(input)
    }

    pub fn whole(&self, index: usize) -> Tried<&Tensor<'g>> {
        let input = self.input(index)?;
        require!(!input.element.is_real(), "it is not supported on {}", input.element);
        Ok(input)
    }

    pub fn all(&self) -> Tried<Vec<&Tensor<'g>>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    /// One without a kind predates that field.
    pub fn attribute(&self, name: &str, kind: i32) -> Tried<Option<&'g Attribute>> {
        let found = self.node.attributes.iter().find(|attribute| attribute.name == name);
        let fits = found.is_none_or(|attribute| attribute.kind == kind || attribute.kind == 0);
        require!(fits, "its attribute {name} has the wrong type");
        Ok(found)
    }

    pub fn int(&self, name: &str, default: i64) -> Tried<i64> {
        Ok(self.attribute(name, Attribute::INT)?.map_or(default, |found| found.int))
    }

    pub fn flag(&self, name: &str, default: bool) -> Tried<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    pub fn float(&self, name: &str, default: f32) -> Tried<f64> {
        Ok(self.attribute(name, Attribute::FLOAT)?.map_or(default, |found| found.float).into())
    }

    pub fn ints(&self, name: &str) -> Tried<Option<Vec<i64>>> {
        Ok(self.attribute(name, Attribute::INTS)?.map(|found| found.ints.clone()))
    }

    pub fn floats(&self, name: &str) -> Tried<Option<Vec<f64>>> {
        let found = self.attribute(name, Attribute::FLOATS)?;
        Ok(found.map(|found| found.floats.iter().map(|&x| x.into()).collect()))
    }

    /// The same, as a list that the graph holds.
    pub fn reals(&self, name: &str) -> Tried<Option<Tensor<'g>>> {
        self.floats(name)?.map(|all| Tensor::of_reals(self.graph, &[all.len()], &all)).transpose()
    }

    /// An input that is given, and has items.
    pub fn filled(&self, index: usize) -> Option<&Tensor<'g>> {
        self.optional(index).filter(|input| input.count() > 0)
    }

    /// The sum of an array and an input, if that is given.
    pub fn plus(&self, x: Tensor<'g>, index: usize) -> Tried<Tensor<'g>> {
        self.filled(index).map_or(Ok(x.clone()), |other| x.with(other, |x, y| x + y))
    }

    /// One of `choices`, of which the first is the default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Tried<&'static str> {
        let Some(found) = self.attribute(name, Attribute::TEXT)? else { return Ok(choices[0]) };
        let text = String::from_utf8_lossy(&found.text);
        let chosen = choices.iter().find(|choice| **choice == text).copied();
        chosen.ok_or_else(|| format!("its {name} is {text:?}, which is not supported"))
    }

    /// The attribute `axis`, among those of the first input.
    pub fn axis(&self, default: i64) -> Tried<usize> {
        axis_of(self.int("axis", default)?, self.input(0)?.rank())
    }

    /// A list that older opsets give as an attribute, and newer ones as an input.
    pub fn list(&self, name: &str, index: usize) -> Tried<Option<Vec<i64>>> {
        match self.optional(index) {
            Some(input) => input.ints(name).map(Some),
            None => self.ints(name),
        }
    }

    pub fn single(&self, name: &str, index: usize) -> Tried<i64> {
        match self.input(index)?.ints(name)?[..] {
            [only] => Ok(only),
            _ => Err(format!("its {name} should be one number")),
        }
    }
}
