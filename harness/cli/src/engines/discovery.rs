//! Finding the devices that `--device` chooses.

use std::ffi::OsString;
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use overtake_device::{Chosen, DeviceChoice, Facts};
use overtake_measure::Refusal;
use serde::de::DeserializeOwned;

/// With the facts that their drivers declare.
pub fn find_devices(choice: DeviceChoice, timeout: Duration) -> Result<Vec<Chosen>, Refusal> {
    if choice == DeviceChoice::None {
        return Ok(Vec::new());
    }
    choice.among(all_devices(timeout)?).map_err(Refusal)
}

pub fn all_devices(timeout: Duration) -> Result<&'static [Facts], Refusal> {
    static FOUND: OnceLock<Result<Vec<Facts>, Refusal>> = OnceLock::new();
    FOUND.get_or_init(|| discover(timeout)).as_deref().map_err(Refusal::clone)
}

fn discover(timeout: Duration) -> Result<Vec<Facts>, Refusal> {
    ask(&["devices", "--format", "json"].map(OsString::from), timeout)?.map_err(|what| {
        Refusal(format!(
            "an OpenCL driver {what} while listing devices; repair it, or use --device none"
        ))
    })
}

/// Asks another process of this binary, so that no driver's threads, memory or crashes enter this one.
/// Gives its line of JSON, or else says that it "hung" or "failed".
pub(super) fn ask<T: DeserializeOwned>(
    arguments: &[OsString],
    timeout: Duration,
) -> Result<Result<T, &'static str>, Refusal> {
    let mut command = Command::new(super::own_binary()?);
    command.args(arguments).envs(super::NO_BLAS_THREADS);
    let mut child = (command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn())
        .map_err(|error| Refusal(format!("cannot start a process: {error}")))?;
    let (sender, receiver) = mpsc::channel();
    let output = child.stdout.take();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        output.map(|mut output| output.read_to_end(&mut bytes));
        sender.send(bytes)
    });
    let listing = receiver.recv_timeout(timeout);
    // It has either said all that it will, or hung.
    let _ = child.kill().and_then(|()| child.wait());
    let Ok(listing) = listing else { return Ok(Err("hung")) };
    // Drivers print notices to standard output.
    let mut lines = listing.split(|&byte| byte == b'\n');
    Ok(lines.find_map(|line| serde_json::from_slice(line).ok()).ok_or("failed"))
}
