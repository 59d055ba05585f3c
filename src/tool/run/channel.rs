//! gemmlab's end of the socket to the program. `runtime/channel.cpp` is the other.
//!
//! The program sends a message: four lengths and its time, then an operation, the name of the API
//! function, the data and a backtrace. gemmlab answers with commands of three words each. The program
//! acknowledges each with a `done` message, until a `Return` ends the call and sets its time.

use std::io::{BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::net::{RecvFlags, recv};
use rustix::process::Signal;

use super::process::Process;
use crate::{Error, Result};

const MAX_TEXT_BYTES: u64 = 1 << 20;
const CHUNK_BYTES: usize = 1 << 20;
const POLL: Duration = Duration::from_millis(100);
/// How long the program has to say where it is, once its time is up.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Command {
    Return,
    Read,
    Write,
    Map,
    MapUnfilled,
    Unmap,
    Open,
    ReadOnly,
    Hide,
    Print,
}

#[derive(Clone, Default)]
pub struct ApiCall {
    pub operation: String,
    pub function: String,
    pub arguments: Vec<u64>,
    /// Innermost first.
    pub backtrace: Vec<u64>,
    /// Of each of those frames.
    pub stack_pointers: Vec<u64>,
    /// In a graph, what the call read from the host when it was recorded.
    pub saved: Option<Vec<Vec<u8>>>,
}

/// Why the program cannot go on.
pub enum Stop {
    Exited,
    /// It received a signal while it carried out a command.
    Signalled(Box<ApiCall>),
    OutOfTime,
    Refused(Error),
}

pub struct Channel {
    socket: BufReader<UnixStream>,
    pub process: Process,
    /// On the program's clocks, in nanoseconds.
    pub time: u64,
    next_check: Instant,
    /// When the program was asked where it is.
    asked: Option<Instant>,
}

impl Channel {
    pub fn new(socket: UnixStream, process: Process) -> Result<Self> {
        socket.set_read_timeout(Some(POLL)).map_err(Error::system)?;
        socket.set_write_timeout(Some(process.time_limit)).map_err(Error::system)?;
        Ok(Self {
            socket: BufReader::new(socket),
            process,
            time: 0,
            next_check: Instant::now(),
            asked: None,
        })
    }

    pub fn next_call(&mut self) -> Result<ApiCall, Stop> {
        self.receive().map(call_of)
    }

    /// Whether the program has gone, without taking anything that it has sent.
    pub fn is_closed(&self) -> bool {
        let peeked = recv(self.socket.get_ref(), &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        peeked.is_ok_and(|(bytes, _)| bytes == 0)
    }

    pub fn is_overdue(&self) -> bool {
        Instant::now() > self.process.deadline
    }

    pub fn finish_call(&mut self, code: u64) -> Result<(), Stop> {
        self.send(Command::Return, code, self.time, &[])
    }

    pub fn read(&mut self, address: u64, bytes: usize) -> Result<Vec<u8>, Stop> {
        let mut all = Vec::new();
        for start in (0..bytes).step_by(CHUNK_BYTES) {
            let length = CHUNK_BYTES.min(bytes - start);
            let at = address.wrapping_add(start as u64);
            let reply = self.command(Command::Read, at, length as u64, &[])?;
            all.extend_from_slice(reply.get(..length).ok_or_else(corrupted)?);
        }
        Ok(all)
    }

    pub fn read_text(&mut self, address: u64, bytes: u64) -> Result<String, Stop> {
        let text = self.read(address, bytes.min(MAX_TEXT_BYTES) as usize)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// For `Write` and `Print`. Returns whether a write has changed any byte.
    pub fn send_data(&mut self, command: Command, address: u64, data: &[u8]) -> Result<bool, Stop> {
        let mut changed = false;
        for (start, chunk) in (0..).step_by(CHUNK_BYTES).zip(data.chunks(CHUNK_BYTES)) {
            changed |=
                self.command(command, address.wrapping_add(start), chunk.len() as u64, chunk)?
                    == [1];
        }
        Ok(changed)
    }

    /// Returns the data of the acknowledgement.
    pub fn command(
        &mut self,
        command: Command,
        address: u64,
        bytes: u64,
        data: &[u8],
    ) -> Result<Vec<u8>, Stop> {
        self.send(command, address, bytes, data)?;
        match self.receive()? {
            [operation, _, data, _] if operation == b"done" => Ok(data),
            message => Err(Stop::Signalled(call_of(message).into())),
        }
    }

    fn send(
        &mut self,
        command: Command,
        address: u64,
        bytes: u64,
        data: &[u8],
    ) -> Result<(), Stop> {
        let header = [command as u64, address, bytes];
        let message = [bytemuck::bytes_of(&header), data].concat();
        self.socket.get_mut().write_all(&message).map_err(|_| Stop::Exited)
    }

    fn receive(&mut self) -> Result<[Vec<u8>; 4], Stop> {
        let mut header = [0_u64; 5];
        self.fill(bytemuck::bytes_of_mut(&mut header))?;
        let [lengths @ .., time] = header;
        self.time = self.time.max(time);
        if lengths.iter().any(|&length| length > CHUNK_BYTES as u64) {
            return Err(corrupted());
        }
        let mut parts = lengths.map(|length| vec![0; length as usize]);
        parts.iter_mut().try_for_each(|part| self.fill(part))?;
        Ok(parts)
    }

    fn fill(&mut self, mut buffer: &mut [u8]) -> Result<(), Stop> {
        while !buffer.is_empty() {
            match self.socket.read(buffer) {
                Ok(count @ 1..) => {
                    buffer = &mut buffer[count..];
                    self.check_limits()?;
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    self.check_limits()?;
                    if self.asked.is_none() && Instant::now() > self.process.deadline {
                        self.asked = Some(Instant::now());
                        self.process.signal(Signal::XCPU);
                    }
                }
                _ => return Err(Stop::Exited),
            }
        }
        Ok(())
    }

    fn check_limits(&mut self) -> Result<(), Stop> {
        let now = Instant::now();
        if now < self.next_check {
            return Ok(());
        }
        self.next_check = now + POLL;
        if now > self.asked.unwrap_or(self.process.deadline) + GRACE {
            self.process.signal(Signal::KILL);
            return Err(Stop::OutOfTime);
        }
        let checked = self.process.check_memory();
        checked.inspect_err(|_| self.process.signal(Signal::KILL)).map_err(Stop::Refused)
    }
}

fn call_of([operation, function, data, backtrace]: [Vec<u8>; 4]) -> ApiCall {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let frames: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&backtrace);
    ApiCall {
        operation: text(&operation),
        // The headers rename some functions, as cublasSgemm to cublasSgemm_v2.
        function: ["_ptsz", "_ptds", "_v2"]
            .iter()
            .fold(&text(&function)[..], |name, suffix| name.trim_end_matches(suffix))
            .to_owned(),
        arguments: bytemuck::pod_collect_to_vec(&data),
        backtrace: frames.iter().map(|frame| frame[0]).collect(),
        stack_pointers: frames.iter().map(|frame| frame[1]).collect(),
        saved: None,
    }
}

pub fn corrupted() -> Stop {
    let error = Error::system("the program has corrupted its connection to gemmlab");
    Stop::Refused(error.with_help("look for host code that writes past the end of an array"))
}
