//! `bench doctor`: whether this machine can give trustworthy figures.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use overtake_device::DeviceChoice;

use crate::doctor::{Examination, Grade, Line, page};
use crate::engines::{EngineFlags, FolderFlags};
use crate::progress::Progress;
use crate::{Outcome, Status, output};

/// Whatever a driver does, the page is printed after this long.
const TIME_LIMIT: Duration = Duration::from_secs(55);

/// Short enough that a kernel which hangs the driver leaves time for the others.
const WORKER_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    /// The devices to examine: auto (every GPU, or else a CPU device), gpu, none, or opencl:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    #[command(flatten)]
    folder: FolderFlags,
}

pub fn run(args: Args) -> Outcome {
    let end = Instant::now() + TIME_LIMIT;
    let flags = EngineFlags::usual(args.device, args.folder, WORKER_TIMEOUT);
    let (sender, receiver) = mpsc::channel();
    let examining = std::thread::spawn(move || Examination::new(flags, sender).run());
    let spinner = Progress::spinner("examining this machine");
    let mut lines = Vec::new();
    loop {
        match receiver.recv_timeout(end.saturating_duration_since(Instant::now())) {
            Ok(line) => lines.push(line),
            Err(RecvTimeoutError::Disconnected) => {
                break examining.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            Err(RecvTimeoutError::Timeout) => {
                let text = "The time ran out here. Run it again, since the kernels that were built \
                            are kept, or choose one device with --device.";
                break lines.push(Line::Finding(Grade::Warning, text.to_owned()));
            }
        }
    }
    drop(spinner);
    output::print(&page(&lines))?;
    let has_failed = lines.iter().any(|line| matches!(line, Line::Finding(Grade::Failed, _)));
    Ok(if has_failed { Status::Fault } else { Status::Done })
}
