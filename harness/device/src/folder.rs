//! Where a device's machine file is, and reading it.

use std::io::Read;
use std::path::{Path, PathBuf};

use overtake_array::text::slug;

use crate::{Chosen, Machine, MachineFile};

/// The folder of machine files, within `--dir`.
const MACHINES: &str = "machines";

/// Room for some ten thousand tuned points.
const MOST_BYTES: u64 = 4 << 20;

/// The machine files within one `--dir`, for the devices of one `--machine`.
#[derive(Clone, Copy)]
pub struct MachineFolder<'a> {
    pub dir: &'a Path,
    pub machine: Option<&'a str>,
}

impl MachineFolder<'_> {
    /// The name for a device's runs. One of `several` devices adds its own to a given name.
    pub fn name(&self, device: Option<&Chosen>, several: bool) -> Option<String> {
        match (self.machine, device) {
            (Some(name), Some(device)) if several => Some(format!("{name}-{}", device.name)),
            (Some(name), _) => Some(name.to_owned()),
            (None, device) => device.map(|device| device.name.clone()),
        }
    }

    /// Gives each device its file: the one with its machine's name, or else with its own.
    pub fn attach_files(
        &self,
        devices: &mut [Chosen],
        notice: impl Fn(&str),
    ) -> Result<(), String> {
        let several = devices.len() > 1;
        for device in devices {
            let mut paths = vec![self.path(device, several), self.named(&device.name)];
            paths.dedup();
            for path in paths {
                let Some(machine) = read_machine(&path)? else { continue };
                if let Some(other) = other_device(&machine, device) {
                    notice(&format!("{} {other}, so it is not used", path.display()));
                    continue;
                }
                if machine.driver.as_ref().is_some_and(|driver| *driver != device.facts.driver) {
                    let path = path.display();
                    notice(&format!(
                        "{path} was probed under another driver; run `bench probe` again"
                    ));
                }
                device.facts =
                    machine.amended(&device.facts).map_err(|flaw| flawed(&path, flaw))?;
                device.file = Some(path);
                device.machine = machine;
                break;
            }
        }
        Ok(())
    }

    /// The device's file, to change and write back. A new one starts from the file in use, if any.
    pub fn open(&self, device: &Chosen, several: bool) -> Result<(PathBuf, MachineFile), String> {
        let path = self.path(device, several);
        if let Some(other) = read_machine(&path)?.and_then(|machine| other_device(&machine, device))
        {
            return Err(format!("{} {other}; give --machine another name", path.display()));
        }
        let text = read(device.file.as_ref().unwrap_or(&path))?;
        let file = MachineFile::open(text.as_deref(), &device.facts.name);
        Ok((path.clone(), file.map_err(|flaw| flawed(&path, flaw))?))
    }

    fn path(&self, device: &Chosen, several: bool) -> PathBuf {
        self.named(&self.name(Some(device), several).unwrap_or_default())
    }

    fn named(&self, name: &str) -> PathBuf {
        self.dir.join(MACHINES).join(format!("{}.toml", slug(name)))
    }
}

/// `None` if there is no such file.
pub fn read_machine(path: &Path) -> Result<Option<Machine>, String> {
    read(path)?.map(|text| Machine::parse(&text).map_err(|flaw| flawed(path, flaw))).transpose()
}

fn other_device(machine: &Machine, device: &Chosen) -> Option<String> {
    let other = machine.device.as_ref().filter(|name| slug(name) != slug(&device.facts.name))?;
    Some(format!("is for {other}, and not for {}", device.facts.name))
}

fn read(path: &Path) -> Result<Option<String>, String> {
    use std::io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    let mut bytes = Vec::new();
    match std::fs::File::open(path)
        .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
    {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {
            Ok(None)
        }
        Err(error) => Err(flawed(path, format!("cannot read it ({})", error.kind()))),
        Ok(length) if length as u64 > MOST_BYTES => {
            Err(flawed(path, "it is over the limit, 4 MiB"))
        }
        Ok(_) => String::from_utf8(bytes)
            .map(Some)
            .map_err(|_| flawed(path, "it is not UTF-8; save it as that")),
    }
}

fn flawed(path: &Path, flaw: impl std::fmt::Display) -> String {
    format!("{}: {flaw}", path.display())
}
