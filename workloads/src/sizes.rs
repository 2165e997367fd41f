//! Writing points, and reading sizes from them.

use overtake_array::{Point, WorkloadError};

pub(crate) fn batches(sizes: &[u64]) -> Vec<Point> {
    sizes.iter().map(|&size| Point::default().with(Point::BATCH, size)).collect()
}

/// A point for each row. A 0 leaves its flag out.
pub(crate) fn points<const N: usize>(flags: [&str; N], rows: &[[u64; N]]) -> Vec<Point> {
    let point = |row: &[u64; N]| flags.into_iter().zip(*row).filter(|(_, n)| *n > 0).collect();
    rows.iter().map(point).collect()
}

pub(crate) fn read<const N: usize>(
    point: &Point,
    flags: [&str; N],
) -> Result<[usize; N], WorkloadError> {
    match flags.iter().find(|flag| point.get(flag).is_none_or(|size| size == 0)) {
        Some(flag) => Err(WorkloadError::Invalid(format!("--{flag} needs a size"))),
        None => Ok(flags.map(|flag| point.get(flag).unwrap_or_default() as usize)),
    }
}

/// Refuses a point with other sizes than the `shape` of the user's weights.
pub(crate) fn require_weights(point: &Point, shape: &Point) -> Result<(), WorkloadError> {
    match shape.iter().find(|&(flag, size)| point.get(flag) != Some(size)) {
        Some((flag, size)) => Err(WorkloadError::Invalid(format!(
            "--weights holds a model with --{flag} {size}; leave that flag out"
        ))),
        None => Ok(()),
    }
}

/// A program holds every layer's operations, so a mistyped count must not be built.
pub(crate) fn layers(point: &Point) -> Result<usize, WorkloadError> {
    const MOST: usize = 128;
    match read(point, ["layers"])? {
        [layers @ ..=MOST] => Ok(layers),
        [layers] => {
            Err(WorkloadError::Invalid(format!("--layers {layers} is above the limit, {MOST}")))
        }
    }
}
