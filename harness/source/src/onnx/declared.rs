//! Holds an output's shape against the one that the model declares. Exporters often declare a length
//! that was only their example's, or give two dimensions one name, so not every difference is a fault.

use overtake_array::Point;

use super::Tried;
use super::inputs::{Signature, flag_name};
use super::proto::Port;

/// Refuses a shape that shows the model to compute something else than it says, and returns a notice for
/// any other difference.
pub fn check(
    port: &Port,
    shape: &[usize],
    signature: &Signature,
    point: &Point,
) -> Tried<Option<String>> {
    let dimensions = port.dimensions();
    let batch = point.batch() as usize;
    let is_batch = |name: &str| signature.batch_names.contains(&flag_name(name));
    let declared = dimensions.iter().map(|dimension| match dimension.length {
        Some(length @ 1..) => Some(length as usize),
        _ if is_batch(&dimension.name) => Some(batch),
        _ => None,
    });
    let declared: Vec<Option<usize>> = declared.collect();
    let differs = |&axis: &usize| declared[axis].is_some_and(|length| length != shape[axis]);
    let has_rank = declared.len() == shape.len();
    if declared.is_empty() || has_rank && !(0..shape.len()).any(|axis| differs(&axis)) {
        return Ok(None);
    }
    let lengths = declared.iter().map(|length| length.map_or("?".to_owned(), |n| n.to_string()));
    let difference =
        format!("is {shape:?}, and the model declares [{}]", Vec::from_iter(lengths).join(", "));
    for axis in (0..shape.len()).filter(|axis| has_rank && differs(axis)) {
        require!(
            !is_batch(&dimensions[axis].name) || dimensions[axis].length > Some(0),
            "it {difference}, so the exporter has written its example's batch into a shape; export \
             the model again with a dynamic batch, or give that batch"
        );
        let follows_batch = signature.fixed.is_none() && shape[axis].is_multiple_of(batch);
        let may_be_stale =
            signature.flags.len() > 1 || axis == 0 && follows_batch || shape[axis] == batch;
        require!(may_be_stale, "it {difference}; export the model again");
    }
    Ok(Some(format!("the output {} {difference}", port.name)))
}
