//! `--device`: which devices to use. A device is chosen by its type, and never by its place
//! in the list: a CPU often comes first.

use std::path::PathBuf;

use overtake_array::text::slug;
use overtake_array::{DeviceKind, Precision};

use crate::{Facts, Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    Auto,
    Gpu,
    None,
    Index(usize),
}

impl std::str::FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let index = || text.strip_prefix("opencl:")?.parse().ok().map(Self::Index);
        match text {
            "auto" => Ok(Self::Auto),
            "gpu" => Ok(Self::Gpu),
            "none" => Ok(Self::None),
            _ => index().ok_or("use auto, gpu, none, or opencl:N as `bench devices` lists it"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Chosen {
    pub index: usize,
    pub facts: Facts,
    /// A slug of the device's name, with a number if it has twins.
    pub name: String,
    /// The devices of the same name that are listed before it.
    pub earlier_twins: usize,
    /// Its machine file, if it has one, and what that says.
    pub file: Option<PathBuf>,
    pub machine: Machine,
}

impl DeviceChoice {
    pub fn among(self, all: &[Facts]) -> Result<Vec<Chosen>, String> {
        let of_kind = |kind| (0..all.len()).filter(move |&index| all[index].kind == kind);
        let gpus: Vec<usize> = of_kind(DeviceKind::Gpu).collect();
        let found = || match all {
            [] => "there is no OpenCL device at all".to_owned(),
            _ => {
                let each = all
                    .iter()
                    .enumerate()
                    .map(|(i, d)| format!("opencl:{i} ({}, a {})", d.name, d.kind));
                format!("there is only {}", each.collect::<Vec<_>>().join(", "))
            }
        };
        let indices = match self {
            Self::None => Vec::new(),
            Self::Auto if gpus.is_empty() => of_kind(DeviceKind::Cpu).take(1).collect(),
            Self::Gpu if gpus.is_empty() => {
                return Err(format!(
                    "--device gpu: no GPU was found; {}. Install the card's OpenCL driver, or use \
                     --device auto",
                    found()
                ));
            }
            Self::Auto | Self::Gpu => gpus,
            Self::Index(index) if index < all.len() => vec![index],
            Self::Index(index) => {
                return Err(format!(
                    "--device opencl:{index}: {}. Choose from `bench devices`, or use --device auto",
                    found()
                ));
            }
        };
        let chosen = |index: usize| {
            let twins =
                |devices: &[Facts]| devices.iter().filter(|d| d.name == all[index].name).count();
            let number =
                if twins(all) > 1 { format!("-{}", twins(&all[..=index])) } else { String::new() };
            let facts = all[index].clone();
            let name = slug(&all[index].name) + &number;
            let earlier_twins = twins(&all[..index]);
            Chosen { index, facts, name, earlier_twins, file: None, machine: Machine::default() }
        };
        Ok(indices.into_iter().map(chosen).collect())
    }
}

/// Those that have the precision. One that lacks it is named, and refused if it is the last.
pub fn capable(
    devices: Vec<Chosen>,
    precision: Precision,
    notice: impl Fn(&str),
) -> Result<Vec<Chosen>, String> {
    let mut kept = Vec::new();
    let mut lacks = Vec::new();
    for device in devices {
        match device.facts.lack(precision) {
            Some(lack) => lacks.push(format!("--precision {precision}: {lack}")),
            None => kept.push(device),
        }
    }
    let refusal = kept.is_empty().then(|| lacks.pop()).flatten();
    lacks.iter().for_each(|lack| notice(lack));
    refusal.map_or(Ok(kept), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machines(
        choice: DeviceChoice,
        devices: &[(&str, DeviceKind)],
    ) -> Result<Vec<String>, String> {
        let facts = devices.iter().map(|&(name, kind)| {
            let mut facts = Facts::generic();
            facts.name = name.to_owned();
            facts.kind = kind;
            facts
        });
        Ok(choice.among(&facts.collect::<Vec<_>>())?.into_iter().map(|c| c.name).collect())
    }

    #[test]
    fn a_cpu_that_is_listed_first_is_not_taken_for_a_card() -> Result<(), String> {
        let cpu = ("PoCL", DeviceKind::Cpu);
        let card = ("RTX 3060", DeviceKind::Gpu);
        assert_eq!(machines(DeviceChoice::Auto, &[cpu, card])?, ["rtx-3060"]);
        assert_eq!(machines(DeviceChoice::Gpu, &[cpu, card, card])?, ["rtx-3060-1", "rtx-3060-2"]);
        assert_eq!(machines(DeviceChoice::Index(2), &[cpu, card, card])?, ["rtx-3060-2"]);
        assert_eq!(machines(DeviceChoice::Auto, &[cpu])?, ["pocl"]);
        assert!(machines(DeviceChoice::Auto, &[])?.is_empty());
        assert!(machines(DeviceChoice::Gpu, &[cpu]).is_err());
        Ok(())
    }
}
