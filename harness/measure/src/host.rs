//! The host: what it is, and what else it is doing.

use std::path::Path;

use sysinfo::{CpuRefreshKind, System};

use crate::record::{Conditions, Host};

pub fn describe() -> Host {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    system.refresh_memory();
    let brand = system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|b| !b.is_empty());
    Host {
        cpu: brand.unwrap_or("unknown CPU").to_owned(),
        usable_threads: std::thread::available_parallelism().map_or(1, usize::from),
        memory_bytes: system.total_memory(),
        os: System::long_os_version().unwrap_or_else(|| std::env::consts::OS.to_owned()),
        arch: std::env::consts::ARCH.to_owned(),
    }
}

/// Watches the machine for a moment. No worker may be running.
pub fn conditions() -> Conditions {
    let mut system = System::new();
    system.refresh_cpu_usage();
    std::thread::sleep(sysinfo::MINIMUM_CPU_UPDATE_INTERVAL);
    system.refresh_cpu_usage();
    let busy: f64 = system.cpus().iter().map(|cpu| f64::from(cpu.cpu_usage())).sum();
    Conditions {
        busy_cores: if busy.is_finite() { busy.round() / 100.0 } else { 0.0 },
        load_average: System::load_average().one,
        on_battery: on_battery(),
        saves_power: saves_power(),
        throttle_events: read(
            "/sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count",
        )
        .and_then(|count| count.parse().ok()),
    }
}

/// What in these conditions would spoil a run on a host with this many threads.
pub fn warnings(conditions: &[Conditions], threads: usize) -> Vec<String> {
    let mut warnings = Vec::new();
    let busy = conditions.iter().map(|seen| seen.busy_cores).fold(0.0, f64::max);
    if busy >= (threads as f64 / 10.0).max(0.5) {
        warnings
            .push(format!("Other programs kept {busy:.1} cores busy. Close them, and run again."));
    }
    if conditions.iter().any(|seen| seen.on_battery == Some(true)) {
        warnings.push("The machine ran on its battery. Plug it in, and run again.".to_owned());
    }
    if conditions.iter().any(|seen| seen.saves_power) {
        warnings.push("Low power mode was on. Turn it off, and run again.".to_owned());
    }
    let throttled = || conditions.iter().filter_map(|seen| seen.throttle_events);
    if throttled().min() < throttled().max() {
        warnings.push("The CPU was slowed for heat. Let it cool, and run again.".to_owned());
    }
    warnings
}

/// A Mac's power settings.
fn pmset(arguments: &[&str]) -> Option<String> {
    let output = std::process::Command::new("pmset").args(arguments).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn saves_power() -> bool {
    if cfg!(target_os = "macos") {
        pmset(&["-g"]).is_some_and(|settings| is_low_power(&settings))
    } else {
        read("/sys/firmware/acpi/platform_profile").as_deref() == Some("low-power")
    }
}

/// Macs that also have a high power mode use the second name.
fn is_low_power(settings: &str) -> bool {
    let mut lines = settings.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    lines.any(|words| matches!(words[..], ["lowpowermode" | "powermode", "1"]))
}

/// This user's and this host's names, which a bug report should not hold.
pub fn private_names() -> Vec<String> {
    let home = std::env::home_dir().and_then(|home| Some(home.file_name()?.to_str()?.to_owned()));
    let host = System::host_name();
    let short = host.as_ref().and_then(|name| Some(name.split_once('.')?.0.to_owned()));
    let names = [host, short, home, std::env::var("USER").ok(), std::env::var("LOGNAME").ok()];
    names.into_iter().flatten().filter(|name| !name.is_empty()).collect()
}

fn on_battery() -> Option<bool> {
    if cfg!(target_os = "macos") {
        Some(pmset(&["-g", "batt"])?.contains("'Battery Power'"))
    } else {
        discharging(Path::new("/sys/class/power_supply"))
    }
}

/// `None` where the machine has no battery of its own; a mouse's has the scope `Device`.
fn discharging(supplies: &Path) -> Option<bool> {
    let supplies = std::fs::read_dir(supplies).ok()?.flatten().map(|entry| entry.path());
    let says = |supply: &Path, file, value| read(supply.join(file)).as_deref() == Some(value);
    let batteries = supplies.filter(|s| says(s, "type", "Battery") && !says(s, "scope", "Device"));
    batteries.map(|battery| says(&battery, "status", "Discharging")).max()
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macs_low_power_mode_is_read_under_either_name() {
        let modes =
            [" sleep  1\n lowpowermode   1\n", " powermode 1", " lowpowermode 0", " powermode 2"];
        assert_eq!(modes.map(is_low_power), [true, true, false, false]);
    }

    #[test]
    fn only_the_machines_own_battery_counts() -> std::io::Result<()> {
        let folder = tempfile::tempdir()?;
        let add = |name: &str, scope: &str| {
            let supply = folder.path().join(name);
            std::fs::create_dir(&supply)?;
            [("type", "Battery\n"), ("status", "Discharging\n"), ("scope", scope)]
                .iter()
                .try_for_each(|(file, text)| std::fs::write(supply.join(file), text))
        };
        add("mouse", "Device\n")?;
        assert_eq!(discharging(folder.path()), None);
        add("BAT0", "System\n")?;
        assert_eq!(discharging(folder.path()), Some(true));
        Ok(())
    }
}
