//! The threads that help the calling one.

use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder, Yield};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use super::{Exceptions, baseline_threads, usable_threads};

/// More than a thread's stack takes, or its packing buffers while they grow.
pub const BYTES_FOR_A_THREAD: usize = 12 << 20;
/// How long a thread waits before it sleeps. Waking it takes as long as a product of 100³.
const PATIENCE: Duration = Duration::from_micros(500);

/// Whether a cap on memory leaves this many bytes. It asks the system, since the allocator may have
/// room that only this thread can use.
pub fn has_room_for(bytes: usize) -> bool {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the system chooses the address, and nothing uses the mapping before it is removed.
    unsafe {
        mmap_anonymous(std::ptr::null_mut(), bytes, access, MapFlags::PRIVATE)
            .and_then(|start| munmap(start, bytes))
            .is_ok()
    }
}

/// `None` if the system has no threads or memory to spare.
///
/// It is not rayon's global pool, because a process that forks, as Python's `multiprocessing` does,
/// leaves its threads behind, and the child would wait for them for ever.
fn pool() -> Option<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);
    let (mut started, process) =
        (POOL.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
    if started.is_none_or(|(owner, _)| owner != process) {
        let helpers = usable_threads().max(baseline_threads()).max(2) - 1;
        // A thread that gets a stack and nothing more aborts the process.
        has_room_for(helpers * BYTES_FOR_A_THREAD).then_some(())?;
        let pool = ThreadPoolBuilder::new().num_threads(helpers).build().ok()?;
        // A thread's first allocation reserves a large arena. Let that happen now, and not after a
        // caller has checked that enough memory is left.
        pool.broadcast(|_| std::hint::black_box(Box::new(0)));
        *started = Some((process, Box::leak(Box::new(pool))));
    }
    started.map(|(_, pool)| pool)
}

/// Starts the helpers, and says how many threads an operation can use.
pub fn available_threads() -> usize {
    if usable_threads() > 1 && pool().is_some() { usable_threads() } else { 1 }
}

/// Has up to `threads` threads take items until none is left. The calling one first does `own`, and
/// ends up with the floating-point exceptions of all.
pub fn share_with<I: Iterator + Send, R>(
    threads: usize,
    own: impl FnOnce() -> R,
    items: I,
    work: impl Fn(I::Item) + Sync,
) -> R {
    let items = Mutex::new(items);
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    let take_items = || std::iter::from_fn(next).for_each(&work);
    let on_this_thread = || (own(), take_items()).0;
    let Some(pool) = (threads > 1).then(pool).flatten() else { return on_this_thread() };
    let (report, reports) = mpsc::channel();
    let help = || {
        Exceptions::take();
        take_items();
        report.send(Exceptions::take()).ok();
        rayon::spawn(|| stay_awake_until(|| rayon::yield_now() == Some(Yield::Executed)));
    };
    let result = pool.in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| help()));
        let (result, mut helping) = (on_this_thread(), threads - 1);
        stay_awake_until(|| {
            helping -= reports.try_iter().map(Exceptions::raise).count();
            helping == 0
        });
        result
    });
    reports.try_iter().for_each(Exceptions::raise);
    result
}

fn stay_awake_until(mut is_over: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_over() && start.elapsed() < PATIENCE {
        thread::yield_now();
    }
}
