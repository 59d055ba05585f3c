//! Starts the GPU worker, gives up on it when it hangs, and starts another after it fails.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::protocol::{PREFIX, Reply};
use super::{COMMAND, GRACE};
use crate::device::GpuInfo;
use crate::{Error, ErrorKind, Result};

/// A driver that has been idle can take many seconds to wake.
const START_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Supervisor {
    worker: Option<Process<Value>>,
}

struct Process<T> {
    child: Child,
    replies: Receiver<Reply<T>>,
}

impl Supervisor {
    pub fn open(&mut self) -> Result<GpuInfo> {
        let mut process = Process::start(&[])?;
        match process.next_reply(START_TIMEOUT) {
            Ok(Reply::Opened(info)) => {
                self.worker = Some(process);
                Ok(info)
            }
            Ok(Reply::Failed(error)) => Err(error),
            _ => Err(driver_failed()),
        }
    }

    /// If not, the next request starts a new worker.
    pub fn is_running(&self) -> bool {
        self.worker.is_some()
    }

    /// `timeout` applies to each launch, not to the whole request.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        timeout: Duration,
    ) -> Result<T> {
        if self.worker.is_none() {
            self.open()?;
        }
        let outcome = self.worker.as_mut().expect("just opened").ask(request, timeout);
        // Even a wrong result may have come with stray writes, so only trust the harmless failures.
        if outcome.as_ref().is_err_and(|error| {
            !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::OutOfMemory)
        }) {
            self.worker = None;
        }
        serde_json::from_value(outcome?).map_err(Error::system)
    }
}

/// Starts a worker with these flags, and waits for its one reply.
pub fn run_once<T: DeserializeOwned + Send + 'static>(flags: &[&str]) -> Result<T> {
    // The first time that it loads the rungs, the driver has to compile them all.
    match Process::start(flags)?.next_reply(2 * START_TIMEOUT) {
        Ok(Reply::Done(result)) => Ok(result),
        _ => Err(driver_failed()),
    }
}

fn driver_failed() -> Error {
    Error::system("the NVIDIA driver crashed or hung while starting")
        .with_help("check the output of `nvidia-smi`")
}

impl<T: DeserializeOwned + Send + 'static> Process<T> {
    fn start(flags: &[&str]) -> Result<Self> {
        if cfg!(not(feature = "cuda")) {
            let message = "this gemmlab was built without its `cuda` feature";
            return Err(Error::new(ErrorKind::NoGpu, message));
        }
        Self::spawn(flags)
            .map_err(|error| Error::system(format!("cannot start the GPU worker: {error}")))
    }

    fn spawn(flags: &[&str]) -> io::Result<Self> {
        let mut child = Command::new(env::current_exe()?)
            .arg(COMMAND)
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            for line in output.split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                let (other, reply) = line.split_once(PREFIX).unwrap_or((&line, ""));
                if !other.is_empty() {
                    // The worker's own output, which must stay out of our standard output.
                    writeln!(io::stderr(), "{other}").ok();
                }
                serde_json::from_str(reply).into_iter().for_each(|reply| drop(sender.send(reply)));
            }
        });
        Ok(Self { child, replies })
    }

    fn ask(&mut self, request: &impl Serialize, timeout: Duration) -> Result<T> {
        let line = serde_json::to_string(request).expect("a request is plain data");
        // If the worker has died, `next_reply` will say how.
        writeln!(self.child.stdin.as_mut().expect("it is piped"), "{line}").ok();
        loop {
            match self.next_reply(timeout)? {
                Reply::Opened(_) | Reply::StillAlive => {}
                Reply::Done(result) => return Ok(result),
                Reply::Failed(error) => return Err(error),
            }
        }
    }

    fn next_reply(&mut self, timeout: Duration) -> Result<Reply<T>> {
        self.replies.recv_timeout(timeout).map_err(|why| match why {
            RecvTimeoutError::Timeout => {
                self.child.kill().ok();
                let message = format!(
                    "the kernel was still running after {} s, and was stopped",
                    timeout.as_secs()
                );
                Error::new(ErrorKind::Timeout, message).with_help(
                    "`gemmlab verify --device sim` can find a deadlock or an infinite loop; if \
                 the kernel is only slow, raise --timeout",
                )
            }
            RecvTimeoutError::Disconnected => {
                let status = self
                    .child
                    .wait()
                    .map_or_else(|error| error.to_string(), |status| status.to_string());
                Error::system(format!("the GPU worker process died ({status})"))
                    .with_help("if it was killed, it may have run out of main memory")
            }
        })
    }
}

impl<T> Drop for Process<T> {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        while self.replies.recv_timeout(GRACE).is_ok() {}
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
