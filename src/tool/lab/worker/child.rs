//! The worker's side: opens the GPU, and answers requests until its input ends.

use std::io::{self, Write};
use std::sync::mpsc;
use std::thread;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::GRACE;
use super::protocol::{PREFIX, Reply};
use crate::{Gpu, Result};

/// The requests that are still to come.
pub struct Requests(mpsc::Receiver<String>);

impl Requests {
    pub fn answer_each<T: DeserializeOwned>(self, mut answer: impl FnMut(T) -> Result<Value>) {
        for request in self.0.iter().filter_map(|line| serde_json::from_str(&line).ok()) {
            send(&answer(request).map_or_else(Reply::Failed, Reply::Done));
        }
    }
}

pub fn serve(body: impl FnOnce(&Gpu, Requests)) {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).for_each(|line| drop(sender.send(line)));
        // Exit with the parent even if the main thread is stuck on the GPU.
        drop(sender);
        thread::sleep(GRACE);
        std::process::exit(0);
    });

    let gpu = match Gpu::open() {
        Ok(gpu) => gpu,
        Err(error) => return send(&Reply::<()>::Failed(error)),
    };
    send(&Reply::<()>::Opened(gpu.info().clone()));
    body(&gpu, Requests(lines));
}

/// For a worker that [`run_once`](super::run_once) started.
pub fn reply_once(result: impl Serialize) {
    send(&Reply::Done(result));
}

/// Restarts the supervisor's timeout.
pub fn still_alive() {
    send(&Reply::<()>::StillAlive);
}

fn send(reply: &Reply<impl Serialize>) {
    let line = serde_json::to_string(reply).expect("a reply is plain data");
    // If the parent has gone, so will this process, when its input ends.
    writeln!(io::stdout(), "{PREFIX}{line}").ok();
}
