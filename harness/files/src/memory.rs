//! Whether the host has room for something.

use overtake_array::text;
use sysinfo::System;

/// What can be allocated without swapping, within any container's limit.
pub fn free_bytes() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    // A cgroup's own figure for free memory counts the page cache as used.
    let contained = system.cgroup_limits().map(|c| c.total_memory.saturating_sub(c.rss));
    // On a Mac, "available" memory includes what other programs are using and could have compressed.
    let unused = system.total_memory().saturating_sub(system.used_memory());
    let available = Some(unused).filter(|&bytes| bytes > 0);
    [available, contained].into_iter().flatten().min().unwrap_or(system.total_memory())
}

pub fn require_room(shape: &[usize], bytes: u64) -> Result<(), String> {
    // Asking the system takes longer than reading a small array.
    let free = if bytes > 1 << 24 { free_bytes() } else { u64::MAX };
    if bytes <= free {
        return Ok(());
    }
    let needed = text::bytes(bytes);
    let free = text::bytes(free);
    Err(format!("its {shape:?} needs {needed} of memory, and {free} is free; use fewer rows"))
}
