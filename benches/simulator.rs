//! The simulator's own speed and memory, with all checks on, as ratios within one run.

mod rounds;

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use gemmlab::{Shape, Workload, ladder};

const SIZE: usize = 384;
/// 827³ is ten times 384³.
const TENFOLD_SIZE: usize = 827;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn native_seconds() -> f64 {
    let [a, b, mut c] = [(); 3].map(|()| black_box(vec![1.0_f32; SIZE * SIZE]));
    let start = Instant::now();
    for row in 0..SIZE {
        for col in 0..SIZE {
            c[row * SIZE + col] = (0..SIZE).map(|i| a[row * SIZE + i] * b[i * SIZE + col]).sum();
        }
    }
    black_box(&c);
    start.elapsed().as_secs_f64()
}

struct Cost {
    seconds: f64,
    /// The most memory in use, over that of A, B and C.
    memory_ratio: f64,
}

fn simulate(size: usize, threads: usize) -> Cost {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads start");
    pool.install(|| {
        let naive = ladder().next().expect("there is a first rung");
        let shape = Shape::cube(size).expect("the size is within the limit");
        let mut workload = Workload::in_simulator(naive, shape).expect("the rung is correct");
        PEAK_BYTES.store(0, Relaxed);
        let seconds = workload.time_once().expect("the rung runs").as_secs_f64();
        Cost { seconds, memory_ratio: PEAK_BYTES.load(Relaxed) as f64 / (12 * size * size) as f64 }
    })
}

const MEANINGS: [&str; 6] = [
    "the time of the same loop compiled natively, on one thread",
    "as fast on two threads as on one",
    "as fast for two separate runs at once: all that these cores can give",
    "the time for ten times the work",
    "the memory of the matrices",
    "the memory of the matrices, for ten times the work",
];

/// Each ratio compares runs made moments apart, since a machine's speed drifts.
fn round() -> [f64; MEANINGS.len()] {
    let (native, one, two) = (native_seconds(), simulate(SIZE, 1), simulate(SIZE, 2));
    let side_by_side = std::thread::scope(|scope| {
        scope.spawn(|| simulate(SIZE, 1));
        simulate(SIZE, 1)
    });
    let tenfold = simulate(TENFOLD_SIZE, 2);
    [
        one.seconds / native,
        one.seconds / two.seconds,
        2.0 * one.seconds / side_by_side.seconds,
        tenfold.seconds / two.seconds,
        two.memory_ratio,
        tenfold.memory_ratio,
    ]
}

fn main() {
    if rounds::is_wanted("simulator") {
        rounds::print(&format!("The simulator on `naive` at {SIZE}"), MEANINGS, round);
    }
}
