//! The time and memory that `bench report` takes for 1,000 records: the committed ones of the H100,
//! as ten cards would have made them over five days. `OVERTAKE_KEEP=DIR` leaves it all in that folder.
#![allow(unsafe_code)]

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use overtake_array::text;
use overtake_measure::record::Record;

const RECORDS: usize = 1000;
const MACHINES: usize = 10;

fn main() -> Result<(), Box<dyn Error>> {
    if std::env::args().nth(1).is_some_and(|a| a != "--bench" && !"report".contains(&a)) {
        return Ok(());
    }
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../results/nvidia-h100-80gb-hbm3");
    let mut models = Vec::new();
    for path in std::fs::read_dir(source)?.flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|ending| ending == "jsonl") {
            let text = std::fs::read_to_string(&path)?;
            let (_, rest) = text.split_once('\n').ok_or("no header")?;
            models.push((Record::read(&path)?.header, rest.to_owned()));
        }
    }
    let scratch = tempfile::tempdir()?;
    let dir = std::env::var_os("OVERTAKE_KEEP").map_or(scratch.path().into(), PathBuf::from);
    let mut bytes = 0;
    for (index, (header, rest)) in models.iter().cycle().take(RECORDS).enumerate() {
        let mut header = header.clone();
        let sweep = index / models.len();
        let machine = sweep % MACHINES;
        let day = sweep / MACHINES;
        header.machine = format!("card-{machine}");
        header.run = format!("run-{index}");
        header.started = format!("2026-{:02}-{:02}T00:00:00Z", 1 + day / 28, 1 + day % 28);
        header.commit =
            format!("{:012x}", (day as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16);
        let folder = dir.join("results").join(&header.machine);
        std::fs::create_dir_all(&folder)?;
        let text = format!("{}\n{rest}", serde_json::to_string(&header)?);
        bytes += text.len() as u64;
        std::fs::write(folder.join(format!("{}.jsonl", header.run)), text)?;
    }
    let start = Instant::now();
    let output =
        Command::new(env!("CARGO_BIN_EXE_bench")).arg("report").current_dir(&dir).output()?;
    let time = text::time(start.elapsed());
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let files = std::fs::read_dir(dir.join("reports/plots"))?.flatten().map(|entry| entry.path());
    let plots = files.filter(|path| path.extension().is_some_and(|ending| ending == "png")).count();
    let bytes = text::bytes(bytes);
    let peak = text::bytes(childrens_peak());
    println!(
        "report: {RECORDS} records of {bytes} in all, {plots} plots: {time}, at most {peak} of memory"
    );
    Ok(())
}

fn childrens_peak() -> u64 {
    // SAFETY: an `rusage` is plain numbers, so zeros are valid, and the call only fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}
