//! Runs a command, and serves each CUDA program that it starts in a thread of its own.

use std::ffi::OsString;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use rustix::net::{Shutdown, shutdown};
use typed_arena::Arena;
use wait_timeout::ChildExt;

use super::channel::Channel;
use super::keeper;
use super::library::Library;
use super::log::{Event, Log, Report};
use super::on_gpu::GpuSession;
use super::process::{Process, exit_code, overdue};
use super::request::RunRequest;
use super::session::Session;
use super::workspace::kill_descendants;
use crate::{Error, Result};

/// As much as a main thread has, which the simulator's limits on nesting assume.
const STACK_BYTES: usize = 8 << 20;

/// `words` has the program, its name for itself and its arguments. Returns its exit status.
pub fn serve_command(
    request: &RunRequest,
    library: &Library,
    words: &[OsString],
    log: &mut Log<'_>,
) -> Result<i32> {
    let listener =
        &UnixListener::bind(library.folder.join(Library::SOCKET)).map_err(Error::system)?;
    let mut keeper = keeper::start(library, words)?;
    let deadline = Instant::now() + request.time_limit;
    let log = &Mutex::new(log);
    let shared = || log.lock().unwrap_or_else(PoisonError::into_inner);

    let serve = move |socket| {
        let mut pass_on = |event: Event<'_>| match event {
            Event::Finding(finding) => shared().finding(finding.clone()),
            Event::Note(note) => shared().note(note.line.clone(), note.message.clone()),
            other => (shared().observe)(other),
        };
        let report = serve_program(request, library, socket, deadline, Log::new(&mut pass_on));
        shared().add_program(report);
    };
    let status = thread::scope(|scope| {
        scope.spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                // If there is no thread to be had, the program loses its connection and exits.
                let builder = thread::Builder::new().stack_size(STACK_BYTES);
                builder.spawn_scoped(scope, move || serve(socket)).ok();
            }
        });
        let status = keeper.wait_timeout(request.time_limit);
        shutdown(listener, Shutdown::Both).ok();
        // At the deadline, each program first says where it is.
        if matches!(status, Ok(Some(_))) && kill_descendants() > 0 && request.files.is_empty() {
            shared().note(
                None,
                "the command has left processes running, which were stopped".to_owned(),
            );
        }
        status
    });
    kill_descendants();
    let what = if request.files.is_empty() { "command" } else { "program" };
    let status = status.map_err(Error::system)?.ok_or_else(|| overdue(what, request.time_limit))?;
    keeper::check_started(library, words[0].as_ref()).map(|()| exit_code(status))
}

fn serve_program(
    request: &RunRequest,
    library: &Library,
    socket: UnixStream,
    deadline: Instant,
    mut log: Log<'_>,
) -> Report {
    let arena = Arena::new();
    let channel = process_of(&socket)
        .and_then(|id| Channel::new(socket, Process::new(id, request, deadline)));
    let ending = channel.and_then(|channel| match request.on_gpu {
        true => GpuSession::new(library, channel, &arena, &mut log).serve(),
        // Only its parent learns the status of one that does not call exit.
        false => Session::new(request, library, channel, &arena, &mut log)
            .serve(|status| Ok(status.unwrap_or(0))),
    });
    log.finish(ending.map(Some))
}

#[cfg(target_os = "linux")]
fn process_of(socket: &UnixStream) -> Result<u32> {
    let peer = rustix::net::sockopt::socket_peercred(socket).map_err(Error::system)?;
    Ok(peer.pid.as_raw_pid() as u32)
}

#[cfg(not(target_os = "linux"))]
fn process_of(_: &UnixStream) -> Result<u32> {
    Err(Error::unavailable("`run` needs Linux"))
}
