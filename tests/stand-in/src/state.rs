//! The mock card.

mod order;

use std::cell::Cell;
use std::env;
use std::ffi::c_void;
use std::fs::OpenOptions;
use std::io::Write;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

pub use self::order::LEGACY;
use self::order::{Clock, Order};
use crate::sim::{Memory, Program};
use crate::types::card::Card;

pub const INVALID_VALUE: u32 = 1;
const NOT_INITIALIZED: u32 = 3;
const INVALID_CONTEXT: u32 = 201;
const NOT_READY: u32 = 600;

pub type Status = Result<(), u32>;

pub struct Function {
    pub name: String,
    pub program: Program,
    pub shared_opt_in: bool,
}

pub type HostFunction = unsafe extern "C" fn(*mut c_void);

pub struct State {
    pub initialized: bool,
    pub memory: Memory,
    /// A handle is an index plus one.
    pub modules: Vec<Option<String>>,
    pub functions: Vec<(usize, Function)>,
    /// The time of each stream, in made-up milliseconds. Work on one does not move another's.
    pub streams: Vec<f64>,
    /// The time at which each was recorded, and the work before it.
    pub events: Vec<Option<(f64, Clock)>>,
    pub order: Order,
    /// A kernel's fault, which shows at the next wait and at every call after it.
    pub fault: Option<u32>,
    pub fault_has_shown: bool,
    pub hung: bool,
    /// The factor by which the clock has slowed.
    pub slowdown: f32,
    pub erratic_launches: u32,
    /// Whether an odd number of events has been recorded.
    pub is_timing: bool,
    /// Whether the latest product was rehearsed, and so left nothing for Stream-K's fix-up.
    pub was_rehearsed: bool,
    /// Each with its argument. They run when the host next waits, and hold up the stream until then.
    pub host_functions: Vec<(HostFunction, usize)>,
}

pub static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
    Mutex::new(State {
        initialized: false,
        memory: Memory::with_capacity(if injected("hidden-use", "memory") {
            capacity() / 2
        } else {
            capacity()
        }),
        modules: Vec::new(),
        functions: Vec::new(),
        streams: vec![0.0],
        events: Vec::new(),
        order: Order::new(),
        fault: None,
        fault_has_shown: false,
        hung: false,
        slowdown: 1.0,
        erratic_launches: 0,
        is_timing: false,
        was_rehearsed: false,
        host_functions: Vec::new(),
    })
});

thread_local! {
    pub static HAS_CONTEXT: Cell<bool> = const { Cell::new(false) };
}

pub fn setting<T: FromStr>(name: &str) -> Option<T> {
    env::var(format!("STAND_IN_{name}")).ok()?.parse().ok()
}

pub fn is_mig_slice() -> bool {
    setting::<String>("MIG").is_some()
}

pub fn cards() -> Vec<Card> {
    let named = |name| {
        let card = Card::named(name).expect("no such card");
        let multiprocessors = if is_mig_slice() { 14 } else { card.multiprocessors };
        Card { sm: setting("SM").unwrap_or(card.sm), multiprocessors, ..card }
    };
    let cards =
        setting("CARD").unwrap_or("l4".to_owned()).split(',').map(named).collect::<Vec<_>>();
    let Ok(visible) = env::var("CUDA_VISIBLE_DEVICES") else { return cards };
    visible.split(',').map_while(|index| cards.get(index.parse::<usize>().ok()?).copied()).collect()
}

/// Which of them the context was made on.
pub static DEVICE: AtomicUsize = AtomicUsize::new(0);

pub fn card() -> Card {
    cards()[DEVICE.load(Ordering::Relaxed)]
}

pub fn capacity() -> u64 {
    setting("MEMORY").unwrap_or(1 << 30)
}

pub fn injected(what: &str, target: &str) -> bool {
    setting::<String>("FAULTS")
        .is_some_and(|faults| faults.split(',').any(|fault| fault == format!("{what}:{target}")))
}

pub fn log(line: &str) {
    append("LOG", line);
}

/// To the file that this setting names, if it is set.
pub fn append(name: &str, line: &str) {
    if let Some(path) = setting::<String>(name) {
        let mut file = OpenOptions::new().create(true).append(true).open(path).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

/// Runs a call that needs `cuInit` only.
pub fn initialized(call: impl FnOnce() -> Status) -> u32 {
    if STATE.lock().unwrap().initialized { call().err().unwrap_or(0) } else { NOT_INITIALIZED }
}

/// Runs a call that needs a healthy context on this thread.
pub fn in_context(call: impl FnOnce(&mut State) -> Status) -> u32 {
    let (mut state, start) = (STATE.lock().unwrap(), Instant::now());
    let code = match state.fault {
        _ if !HAS_CONTEXT.get() => INVALID_CONTEXT,
        Some(code) if state.fault_has_shown => code,
        _ => call(&mut state).err().unwrap_or(0),
    };
    crate::rehearsal::account(start.elapsed());
    code
}

impl State {
    pub fn wait(&mut self) -> Status {
        let status = self.poll();
        self.block_if_hung();
        status
    }

    /// As freeing memory does, or anything else that needs the GPU to be idle.
    pub fn block_if_hung(&self) {
        if self.hung {
            loop {
                std::thread::park();
            }
        }
    }

    pub fn poll(&mut self) -> Status {
        for (function, data) in self.host_functions.drain(..) {
            unsafe { function(data as *mut c_void) };
        }
        if self.hung {
            return Err(NOT_READY);
        }
        self.fault_has_shown = self.fault.is_some();
        self.fault.map_or(Ok(()), Err)
    }

    /// The stream idles while the host prepares a launch, unless it is being held up anyway.
    pub fn launch(&mut self, stream: usize, ms: f32, name: &str) -> Status {
        let idle_ms = setting("HOST_MS").filter(|_| self.host_functions.is_empty());
        let times = setting::<String>("MS").unwrap_or_default();
        let own = times
            .split(',')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix(':')?.parse().ok());
        self.erratic_launches += u32::from(injected("erratic", name));
        let is_disturbed = injected("erratic", name) && self.erratic_launches.is_multiple_of(4);
        let ms = own.unwrap_or(ms) * self.slowdown * if is_disturbed { 15.0 } else { 1.0 };
        self.slowdown *= 1.0 + setting("DRIFT").unwrap_or(0.0);
        self.spend(stream, idle_ms.unwrap_or(0.0) + ms, &format!("launch {name}"));
        if injected("blocking", name) { self.wait() } else { Ok(()) }
    }

    /// Work on the default stream holds up every other.
    pub fn spend(&mut self, stream: usize, ms: f32, what: &str) {
        log(&format!("{what} on stream {stream}"));
        for (index, time) in self.streams.iter_mut().enumerate() {
            if stream == 0 || stream == index {
                *time += f64::from(ms);
            }
        }
    }
}
