//! What `gemmlab run` adds to compiling a program and simulating its kernel, as ratios within one run.

#[path = "../src/kernel/nvcc.rs"]
#[allow(dead_code)]
mod nvcc;
mod rounds;

use std::process::Command;
use std::time::Instant;

use npyz::WriterBuilder;

use self::nvcc::{Nvcc, output_of};

const SIZE: u64 = 512;
const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/matmul.cu");
const MEANINGS: [&str; 3] = [
    "the time of nvcc on the program, and then `sim` on its kernel",
    "the time of `sim` alone",
    "the time for 300 launches as for one",
];

fn main() {
    if !rounds::is_wanted("run") {
        return;
    }
    let Ok(Some(nvcc)) = Nvcc::find() else {
        return println!("The benchmark of `run` needs nvcc: {}", nvcc::HOW_TO_GET);
    };
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let input = std::fs::File::create(folder.path().join("in.npy")).expect("it is writable");
    let mut writer = npyz::WriteOptions::new()
        .default_dtype()
        .shape(&[SIZE, SIZE])
        .writer(input)
        .begin_nd()
        .expect("it is writable");
    writer
        .extend((0..SIZE * SIZE).map(|at| (at % 7) as f32))
        .and_then(|()| writer.finish())
        .expect("it is writable");

    let seconds = |command: &mut Command, arguments: &str| {
        let start = Instant::now();
        command
            .current_dir(folder.path())
            .arg(PROGRAM)
            .arg(format!("-DN={SIZE}"))
            .args(arguments.split_whitespace());
        output_of(command).unwrap_or_else(|printed| panic!("{printed}"));
        start.elapsed().as_secs_f64()
    };
    let gemmlab =
        |name, arguments| seconds(Command::new(env!("CARGO_BIN_EXE_gemmlab")).arg(name), arguments);
    let launch = format!(
        "--grid {0}x{0} --block 16x16 --arg in:in.npy --arg in:in.npy --arg out:out.npy:f32:{SIZE}x{SIZE} --arg i32:{SIZE}",
        SIZE / 16
    );

    rounds::print(&format!("`run` on a tiled product at {SIZE}"), MEANINGS, || {
        let (compiling, simulating) =
            (seconds(&mut nvcc.bare_command(), "-arch=sm_90"), gemmlab("sim", &launch));
        let (once, looped) =
            (gemmlab("run", "--device sim"), gemmlab("run", "--device sim -DREPEATS=300"));
        [once / (compiling + simulating), once / simulating, looped / once]
    });
}
