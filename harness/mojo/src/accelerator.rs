//! What kernels are written and built for.

use overtake_array::Precision;
use serde::{Deserialize, Serialize};

/// A device counts as the nearest of these, so that a cache can be filled without it.
const MULTIPROCESSORS: [usize; 6] = [8, 16, 32, 64, 128, 256];

const CPU: &str = "cpu";

/// The driver's interface that Mojo opens. `runtime.mojo` counts them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Api {
    Cpu,
    Cuda,
    Hip,
    Metal,
}

impl Api {
    pub(crate) fn has_unified_memory(self) -> bool {
        matches!(self, Self::Cpu | Self::Metal)
    }
}

impl std::fmt::Display for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Cpu => "one thread of the CPU",
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
            Self::Metal => "Metal",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accelerator {
    /// As `mojo build --target-accelerator` takes it, or `cpu`.
    pub target: String,
    pub api: Api,
    pub multiprocessors: usize,
}

impl Accelerator {
    pub fn cpu() -> Self {
        Self { target: CPU.to_owned(), api: Api::Cpu, multiprocessors: MULTIPROCESSORS[0] }
    }

    pub(crate) fn card(target: &str, api: Api, multiprocessors: usize) -> Self {
        let distance = |count: &usize| count.abs_diff(multiprocessors);
        let nearest = MULTIPROCESSORS.into_iter().min_by_key(distance).unwrap_or(multiprocessors);
        // Mojo reports a card's own extensions, as in sm_90a. No kernel here uses them.
        let target = if api == Api::Cuda { target.trim_end_matches('a') } else { target };
        Self { target: target.to_owned(), api, multiprocessors: nearest }
    }

    /// One of each size that a device of this target may have, from the smallest.
    pub fn of_target(target: &str) -> Result<Vec<Self>, String> {
        let is_plain = target.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let families = [("sm_", Api::Cuda), ("gfx", Api::Hip), ("apple-m", Api::Metal)];
        match families.into_iter().find(|(start, _)| is_plain && target.starts_with(start)) {
            Some((_, api)) => {
                Ok(MULTIPROCESSORS.map(|count| Self::card(target, api, count)).into())
            }
            None if target == CPU => Ok(vec![Self::cpu()]),
            None => {
                Err("use cpu, or one of Mojo's names, such as sm_120, apple-m1 or gfx1100".into())
            }
        }
    }

    /// Why it cannot run programs of this precision, if so.
    pub fn lack(&self, precision: Precision) -> Option<String> {
        (precision == Precision::F64 && self.api == Api::Metal).then(|| {
            "Metal has no f64, so mojo cannot run it; use --precision f32 or f16".to_owned()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_one_of_those_that_its_target_stands_for() -> Result<(), String> {
        for (name, count) in [("sm_90a", 132), ("sm_120", 36), ("sm_61", 5)] {
            let card = Accelerator::card(name, Api::Cuda, count);
            assert!(Accelerator::of_target(name)?.contains(&card), "{card:?}");
        }
        assert_eq!(Accelerator::of_target("sm_90a")?, Accelerator::of_target("sm_90")?);
        assert!(["h100", "sm_90/../x", ""].iter().all(|n| Accelerator::of_target(n).is_err()));
        Ok(())
    }
}
