//! Finding the devices.

use std::sync::{Mutex, PoisonError};

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use overtake_array::{DeviceKind, EngineError};

use crate::failed;
use overtake_device::{FEWEST_REGISTERS, Facts, USUAL_GROUP_WIDTH, USUAL_REGISTERS};

/// `CL_LOCAL`: the device's local memory is its own, and not a part of global memory.
const DEDICATED_LOCAL_MEMORY: u32 = 1;

/// Hides every device but the one with this number, which becomes `opencl:0`.
const ONLY_DEVICE_VARIABLE: &str = "OVERTAKE_ONLY_DEVICE";

/// Every usable device of every platform, in the order that `opencl:N` counts. Empty where there
/// is no OpenCL.
pub fn devices() -> Result<Vec<Facts>, EngineError> {
    Ok(discover()?.into_iter().map(|(_, facts)| facts).collect())
}

pub(crate) fn discover() -> Result<Vec<(Device, Facts)>, EngineError> {
    // PoCL sets its devices up within the first listing, and shows a second thread half-made ones.
    static LISTING: Mutex<()> = Mutex::new(());
    let _alone = LISTING.lock().unwrap_or_else(PoisonError::into_inner);
    let platforms = match opencl3::platform::get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED | CL_PLATFORM_NOT_FOUND_KHR)) => Vec::new(),
        platforms => platforms.map_err(failed("listing platforms"))?,
    };
    // A driver left behind by a removed card must not hide the devices of the others.
    let ids = platforms.iter().flat_map(|p| p.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let usable = ids.map(Device::new).filter(|device| {
        device.available().unwrap_or(false) && device.compiler_available().unwrap_or(false)
    });
    let mut usable: Vec<Device> = usable.collect();
    let only = std::env::var_os(ONLY_DEVICE_VARIABLE);
    if let Some(only) = only.filter(|text| !text.is_empty() && !usable.is_empty()) {
        let device = only.to_str().and_then(|text| usable.get(text.parse::<usize>().ok()?));
        usable = vec![*device.ok_or_else(|| {
            let count = usable.len();
            EngineError::Failed(format!(
                "{ONLY_DEVICE_VARIABLE} is {only:?}, and must be a device's number, below {count}"
            ))
        })?];
    }
    let described = |device| Ok((device, facts(device).map_err(failed("reading a device"))?));
    usable.into_iter().map(described).collect()
}

fn facts(device: Device) -> Result<Facts, ClError> {
    // Simulators claim every type at once, and run on the CPU.
    let kind = match device.dev_type()? {
        bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
        bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
        _ => DeviceKind::Other,
    };
    let version = device.version()?.split_whitespace().take(3).collect::<Vec<_>>().join(" ");
    let widest = device.max_work_item_sizes()?.first().copied().unwrap_or(1);
    let dedicated = device.local_mem_type()? == DEDICATED_LOCAL_MEMORY;
    let extensions = device.extensions()?;
    let has = |extension: &str| extensions.split_whitespace().any(|listed| listed == extension);
    let described = has("cl_nv_device_attribute_query");
    let width = described.then(|| device.wrap_size_nv().ok()).flatten().filter(|&n| n > 0);
    let major = described.then(|| device.compute_capability_major_nv().ok()).flatten();
    let capability =
        major.and_then(|major| Some((major, device.compute_capability_minor_nv().ok()?)));
    let mut facts = Facts::generic();
    facts.name = device.name()?.trim().to_owned();
    facts.kind = kind;
    facts.driver = format!("{version}, driver {}", device.driver_version()?.trim());
    facts.compute_units = device.max_compute_units()?.max(1) as usize;
    facts.clock_mhz = device.max_clock_frequency()?;
    facts.group_limit = device.max_work_group_size()?.min(widest).max(1);
    facts.group_width = width.map_or(if dedicated { USUAL_GROUP_WIDTH } else { 1 }, |n| n as usize);
    facts.item_registers = capability.map_or(USUAL_REGISTERS, registers);
    facts.local_bytes = if dedicated { device.local_mem_size()? } else { 0 };
    facts.emulates_groups = version.to_lowercase().contains("pocl");
    facts.vector_width = device.native_vector_width_float()?.max(1) as usize;
    facts.memory_bytes = device.global_mem_size()?;
    facts.allocation_limit = device.max_mem_alloc_size()?;
    facts.unified_memory = device.host_unified_memory().unwrap_or(false);
    facts.host_buffers = has("cl_nv_create_buffer") && !facts.unified_memory;
    facts.f64 = has("cl_khr_fp64");
    facts.f16 = has("cl_khr_fp16");
    // `mma.sync` of 16 × 8 × 16 came with compute capability 8.
    facts.matrix_instruction = major >= Some(8);
    Ok(facts)
}

/// The most that an item can have at a compute capability, from NVIDIA's CUDA programming guide.
fn registers(capability: (u32, u32)) -> usize {
    if capability < (3, 2) { FEWEST_REGISTERS } else { 255 }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_keplers_have_fewer_registers_than_the_later_ones() {
        assert_eq!([(2, 1), (3, 0), (3, 5), (12, 0)].map(super::registers), [63, 63, 255, 255]);
    }

    /// It must stay the only test of this crate that loads a driver, or it would not be first.
    #[test]
    fn threads_that_list_at_once_all_see_the_devices() {
        let listers: Vec<_> = (0..16).map(|_| std::thread::spawn(super::devices)).collect();
        for lister in listers {
            assert!(matches!(lister.join(), Ok(Ok(devices)) if !devices.is_empty()));
        }
    }
}
