//! The peers: other libraries as engines, in Python. Their sources travel within the binary.

use std::ffi::OsString;
use std::sync::OnceLock;
use std::time::Duration;

use overtake_array::{DeviceKind, HostMemory};
use overtake_baselines::{PEER_LAUNCHER, PEER_MODULES};
use overtake_device::Chosen;
use overtake_measure::worker::{ColdSetup, EngineKind, EngineSpec, identify};

pub const TORCH_GPU: &str = "torch-gpu";

pub const MLX: &str = "mlx";

/// It runs a model's own file, and so no other workload.
pub const ONNX_RUNTIME: &str = "onnxruntime";

/// A peer runs only when `--engines` names it, except that the suite adds MLX.
pub const PEERS: [&str; 5] = ["numpy", "torch-cpu", TORCH_GPU, MLX, ONNX_RUNTIME];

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
    if [TORCH_GPU, MLX].contains(&name) {
        command.push(format!("--host-memory={host_memory}").into());
    }
    if name == TORCH_GPU {
        let card = device.filter(|device| device.facts.kind == DeviceKind::Gpu);
        command.extend(card.map(|card| format!("--card={}", card.facts.name).into()));
    }
    EngineSpec {
        name: name.to_owned(),
        command,
        environment: Default::default(),
        directory: None,
        kind: EngineKind::Own,
        cold_setup: ColdSetup::IfInTime,
    }
}

/// The kind of device that MLX runs on here, if it is installed.
pub fn mlx_device(timeout: Duration) -> Option<DeviceKind> {
    static FOUND: OnceLock<Option<DeviceKind>> = OnceLock::new();
    *FOUND.get_or_init(|| {
        let identity = identify(&spec(MLX, None, HostMemory::Pinned), timeout).ok()?;
        Some(identity.device?.kind)
    })
}
