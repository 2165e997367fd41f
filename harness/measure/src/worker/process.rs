//! The parent's handle on one worker process. Dropping it leaves no process behind.
#![allow(unsafe_code)]

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use overtake_array::Environment;

use super::EngineSpec;
use crate::MissingCell;
use crate::MissingKind::Failed;
use overtake_worker::protocol::{Reply, Request};

/// How long a worker has to end by itself once its input closes.
const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Process {
    child: Child,
    /// Written by a thread, since a worker that has stopped reading would block the parent.
    requests: Option<Sender<String>>,
    replies: Receiver<Vec<u8>>,
    status: Option<ExitStatus>,
    sent: Instant,
    /// From the latest request to its reply, without the parent's encoding and decoding.
    pub round_trip: Duration,
}

impl Process {
    pub fn spawn(
        spec: &EngineSpec,
        environment: &Environment,
        inherited: Vec<RawFd>,
    ) -> io::Result<Self> {
        let (program, arguments) = spec.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        // In a group of its own, so that whatever it starts can be ended with it.
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        if let Some(directory) = &spec.directory {
            command.current_dir(directory);
        }
        for (name, value) in environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // SAFETY: between fork and exec, the closure makes only async-signal-safe system calls.
        unsafe {
            command.pre_exec(move || {
                for &descriptor in &inherited {
                    libc::fcntl(descriptor, libc::F_SETFD, 0);
                }
                // Ends even a stopped worker, which cannot see its input close.
                #[cfg(target_os = "linux")]
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        let mut child = command.spawn()?;
        let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both streams are piped")
        };
        let (requests, outgoing) = mpsc::channel::<String>();
        std::thread::spawn(move || {
            outgoing.iter().try_for_each(|line| input.write_all(line.as_bytes()))
        });
        let (incoming, replies) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            // Drivers print notices to standard output.
            lines.filter(|line| line.starts_with(b"{")).try_for_each(|line| incoming.send(line))
        });
        Ok(Self {
            child,
            requests: Some(requests),
            replies,
            status: None,
            sent: Instant::now(),
            round_trip: Duration::ZERO,
        })
    }

    pub fn send(&mut self, request: &Request) -> Result<(), MissingCell> {
        let line = serde_json::to_string(request).map_err(|error| Failed.because(error))?;
        self.sent = Instant::now();
        // A worker that has died shows as such when its reply is awaited.
        let _ = self.requests.as_ref().map(|requests| requests.send(line + "\n"));
        Ok(())
    }

    /// `None` if no reply comes within `patience`.
    pub fn receive(&mut self, patience: Duration) -> Result<Option<Reply>, MissingCell> {
        match self.replies.recv_timeout(patience) {
            Ok(line) => {
                self.round_trip = self.sent.elapsed();
                serde_json::from_slice(&line).map_err(|error| {
                    Failed.because(format!("the worker broke the protocol: {error}"))
                })
            }
            Err(RecvTimeoutError::Timeout) => {
                self.end(Duration::ZERO);
                Ok(None)
            }
            Err(RecvTimeoutError::Disconnected) => {
                let status = self.end(GRACE).map_or("unknown status".to_owned(), |s| s.to_string());
                Err(Failed.because(format!("the worker died ({status})")))
            }
        }
    }

    fn end(&mut self, grace: Duration) -> Option<ExitStatus> {
        if self.requests.take().is_some() {
            // Its output closes when it ends. It is not reaped before the signal below, so its
            // number cannot have passed to another process.
            let deadline = Instant::now() + grace;
            let left = || deadline.saturating_duration_since(Instant::now());
            while !left().is_zero() && self.replies.recv_timeout(left()).is_ok() {}
            // SAFETY: `kill` takes no pointers, and the group is this child's own.
            unsafe { libc::kill(-(self.child.id() as i32), libc::SIGKILL) };
            self.status = self.child.wait().ok();
        }
        self.status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end(GRACE);
    }
}
