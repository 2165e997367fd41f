//! Kills, full disks, and two runs at once.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use overtake_measure::record::{Entry, Record};

use crate::sandbox::Sandbox;
use crate::support::{BENCH, Tested, assert_says};

const ENDLESS: &str = "world-model --batch 1..64 --rounds 1000 --budget 100000 --device none";

/// Ends the run if a test does not.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn start(sandbox: &Sandbox, arguments: &str) -> Tested<Running> {
    let mut command = sandbox.command(BENCH, arguments);
    // A background job inherits an ignored Ctrl-C, which a terminal's job does not.
    #[allow(unsafe_code)]
    // SAFETY: `signal` is async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        });
    }
    Ok(Running(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?))
}

/// The limit is there so that a broken product fails and does not hang.
fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> Tested<T> {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(300) {
        if let Some(found) = attempt() {
            return Ok(found);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err(format!("gave up waiting for {what}").into())
}

fn blocks(sandbox: &Sandbox) -> usize {
    let records = sandbox.records().into_iter().filter_map(|path| Record::read(&path).ok());
    records
        .flat_map(|record| record.entries)
        .filter(|entry| matches!(entry, Entry::Block(_)))
        .count()
}

/// Each living process's number, its parent's, and its state.
fn processes() -> Vec<[String; 3]> {
    let listing = Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat="]).output();
    let listing = listing.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
    let fields =
        |line: &str| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>().try_into().ok();
    let all = listing.iter().flat_map(|text| text.lines()).filter_map(fields);
    all.filter(|[_, _, state]: &[String; 3]| !state.starts_with('Z')).collect()
}

fn signal(name: &str, process: &str) -> bool {
    Command::new("kill").args([name, process]).output().is_ok_and(|output| output.status.success())
}

#[test]
fn a_kill_or_ctrl_c_leaves_the_finished_blocks_and_no_process() -> Tested {
    for name in ["-KILL", "-INT", "-TERM"] {
        let sandbox = Sandbox::new()?;
        let mut run = start(&sandbox, ENDLESS)?;
        let parent = run.0.id().to_string();
        let finished = eventually("some blocks", || Some(blocks(&sandbox)).filter(|&n| n >= 3))?;
        // On Linux, even a worker that is stopped must go.
        let hold = if cfg!(target_os = "linux") { "-STOP" } else { "-CONT" };
        let worker = eventually("a worker", || {
            let [worker, ..] = processes().into_iter().find(|[_, of, _]| *of == parent)?;
            signal(hold, &worker).then_some(worker)
        })?;
        assert!(signal(name, &parent));
        assert!(!run.0.wait()?.success());
        eventually("the worker's end", || {
            processes().iter().all(|[p, ..]| *p != worker).then_some(())
        })?;

        assert!(blocks(&sandbox) >= finished);
        let record = sandbox.records()[0].display().to_string();
        let rows = sandbox.bench(&format!("show '{record}' --format csv"))?.exits(0).rows()?;
        assert!(rows.iter().all(|row| row["status"] == "incomplete" && row["verdict"].is_empty()));
        assert!(rows.iter().filter(|row| !row["median_ns"].is_empty()).count() >= 3);
    }
    Ok(())
}

#[test]
fn a_second_run_waits_for_the_first() -> Tested {
    let sandbox = Sandbox::new()?;
    let first = start(&sandbox, ENDLESS)?;
    eventually("a block", || (blocks(&sandbox) > 0).then_some(()))?;
    let mut second = start(&sandbox, "world-model --batch 2 --rounds 1 --device none")?;
    let mut notices = BufReader::new(second.0.stderr.take().ok_or("no pipe")?).lines();
    assert_says(&notices.next().ok_or("no notice")??, "another bench is measuring on this machine");
    assert_eq!(sandbox.records().len(), 1);
    drop(first);
    assert!(second.0.wait()?.success());
    let records = sandbox.records().into_iter().map(|path| Record::read(&path));
    let mut complete: Vec<bool> =
        records.map(|r| r.map(|r| r.is_complete())).collect::<Result<_, _>>()?;
    complete.sort();
    assert_eq!(complete, [false, true]);
    Ok(())
}

/// A limit on the size of files stands in for the disk. Arrays reach workers through files too, so
/// it is set once those have grown.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_ends_the_run_and_leaves_a_valid_record() -> Tested {
    let sandbox = Sandbox::new()?;
    let script = format!("trap '' XFSZ; exec '{BENCH}' {ENDLESS} >table 2>notices");
    let mut run = Running(sandbox.command("sh", "-c").arg(script).spawn()?);
    eventually("two rounds", || (blocks(&sandbox) >= 28).then_some(()))?;
    let limit = std::fs::metadata(&sandbox.records()[0])?.len() + 20_001;
    crate::sandbox::Ran::of(
        &mut sandbox.command("prlimit", &format!("--pid {} --fsize={limit}", run.0.id())),
    )?
    .exits(0);
    assert_eq!(run.0.wait()?.code(), Some(2));
    let read = |name| std::fs::read_to_string(sandbox.path().join(name));
    assert_says(&read("notices")?, "free some space, or choose another --dir");
    assert_says(&read("table")?, "INCOMPLETE");
    assert!(blocks(&sandbox) >= 28);
    Ok(())
}

#[test]
fn a_killed_suite_goes_on_where_it_stopped_unless_it_is_restarted() -> Tested {
    let complete = |sandbox: &Sandbox| {
        let records = sandbox.records().into_iter().filter_map(|path| Record::read(&path).ok());
        let mut workloads: Vec<String> =
            records.filter(Record::is_complete).map(|record| record.header.workload).collect();
        workloads.sort();
        workloads
    };
    for (flag, expected) in [("", &["saxpy", "sum"][..]), ("--restart", &["saxpy", "sum", "sum"])] {
        let sandbox = Sandbox::new()?;
        // The second line's engine says that it has started, and waits until its input closes.
        sandbox.write("lists/engine", "touch waiting; cat >/dev/null")?;
        let list = "sum --batch 4\nsaxpy --batch 4 --engine-command 'mine=sh engine'\n";
        sandbox.write("lists/suite", list)?;
        let arguments = "suite lists/suite --device none --rounds 1 --minutes 600 --timeout 600";
        let suite = start(&sandbox, arguments)?;
        let waiting = sandbox.path().join("lists/waiting");
        eventually("the second line", || waiting.exists().then_some(()))?;
        drop(suite);
        assert_eq!(complete(&sandbox), ["sum"]);

        let worker = format!("exec {} worker blas", shlex::try_quote(BENCH)?);
        sandbox.write("lists/engine", worker)?;
        sandbox.bench(&format!("{arguments} {flag}"))?.exits(0);
        assert_eq!(complete(&sandbox), expected);
    }
    Ok(())
}
