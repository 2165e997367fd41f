//! The peers: other libraries as engines, in Python. Their sources travel within the binary.

use std::ffi::OsString;

use overtake_array::{DeviceKind, HostMemory};
use overtake_baselines::{PEER_LAUNCHER, PEER_MODULES};
use overtake_measure::worker::EngineSpec;

use overtake_device::Chosen;

pub const TORCH_GPU: &str = "torch-gpu";

/// It runs a model's own file, and so no other workload.
pub const ONNX_RUNTIME: &str = "onnxruntime";

/// A peer runs only when `--engines` names it.
pub const PEERS: [&str; 4] = ["numpy", "torch-cpu", TORCH_GPU, ONNX_RUNTIME];

/// Names the Python that has the peers' libraries.
const PYTHON_VARIABLE: &str = "OVERTAKE_PYTHON";

pub fn spec(name: &str, device: Option<&Chosen>, host_memory: HostMemory) -> EngineSpec {
    let python = std::env::var_os(PYTHON_VARIABLE).filter(|name| !name.is_empty());
    let mut command = vec![python.unwrap_or("python3".into()), "-c".into(), PEER_LAUNCHER.into()];
    let main = format!("{}_engine", name.split('-').next().unwrap_or(name));
    let mut modules = PEER_MODULES;
    modules.sort_by_key(|(module, _)| *module != main);
    command
        .extend(modules.iter().flat_map(|&(module, source)| [module, source]).map(OsString::from));
    command.push("--".into());
    command.extend(name.strip_prefix("torch-").map(OsString::from));
    if name == TORCH_GPU {
        command.push(format!("--host-memory={host_memory}").into());
        let card = device.filter(|device| device.facts.kind == DeviceKind::Gpu);
        command.extend(card.map(|card| format!("--card={}", card.facts.name).into()));
    }
    EngineSpec { name: name.to_owned(), command, environment: Default::default(), directory: None }
}
