//! The shell scripts, against the stand-in driver and mock tools.

#![cfg(all(feature = "cli", feature = "cuda", target_os = "linux"))]

mod common;

use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use common::{BINARY, Run, run, with_stand_in, without_gpu};
use tempfile::TempDir;

const TOOLS: &str = "bash cat chmod cksum cp cut date dirname grep gzip ln ls mkdir mktemp mv nproc \
    realpath rm sed sha256sum sleep sort tar tee timeout truncate uname wc";

/// Skips a profiler's flags and runs the program that follows them.
const RUN_TARGET: &str = r#"while [ "${1##*/}" != gemmlab ]; do shift; done; "$@""#;

/// A folder that stands for a whole PATH, so that no real CUDA tool or installer is found.
struct Machine(TempDir);

impl Machine {
    fn with_tools(tools: &[(&str, &str)]) -> Self {
        let machine = Self(tempfile::Builder::new().prefix("it's a test ").tempdir().unwrap());
        fs::create_dir(machine.path("bin")).unwrap();
        for name in TOOLS.split(' ') {
            let real = env::split_paths(&env::var_os("PATH").unwrap())
                .map(|folder| folder.join(name))
                .find(|path| path.is_file());
            symlink(real.unwrap(), machine.path("bin").join(name)).unwrap();
        }
        for (name, body) in tools {
            let path = machine.path("bin").join(name);
            // It may take the place of a link to the real tool, which must not be written through.
            fs::remove_file(&path).ok();
            fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn enter<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command
            .env("PATH", self.path("bin"))
            .env("NVCC", "none")
            .env("HOME", self.0.path())
            .env("CUDA_HOME", self.0.path())
    }

    /// Later `flags` win over the usual ones.
    fn gpu_check(&self, command: &mut Command, flags: &str) -> Run {
        run(
            self.enter(command).args(["--binary", BINARY, "--out"]).arg(self.path("out")),
            &format!("--small --kernels warp_tile,persistent,{TUNED} {flags}"),
        )
    }

    fn output(&self, name: &str) -> String {
        from_archive(&self.path("out"), name)
    }

    /// The commands that the mock `timeout` has been given since the last call.
    fn take_commands(&self) -> String {
        let commands = fs::read_to_string(self.path("commands")).unwrap();
        fs::remove_file(self.path("commands")).map(|()| commands).unwrap()
    }
}

/// A file in the archive that is in `folder`.
fn from_archive(folder: &Path, name: &str) -> String {
    let mut tar = Command::new("tar");
    run(tar.current_dir(folder), &format!("-xzOf {ARCHIVE} --wildcards gpu-check/{name}"))
        .exits(0)
        .stdout
}

const ARCHIVE: &str = "gpu-check.tar.gz";
const GPU_CHECK: &str = "scripts/gpu-check.sh";
const INSTALL_NVCC: &str = "scripts/install-nvcc.sh";
/// The tuned build that `auto` takes for small products in f32.
const TUNED: &str = "tuned_simt_small";

/// Stands in for `timeout`. It reports that time ran out in the command that contains `$CUT`, and
/// passes without running it all but the verifications and one target, which keeps these tests short.
const TIMEOUT: &str = r#"shift 2; echo "$*" >>"$HOME/commands"
case "$*" in
*"${CUT:-no such text}"*) exit 124 ;;
*"--kernels 1 "* | *" verify --device gpu "* | *" targets-f32.json "*) exec "$@" ;;
esac"#;

#[test]
fn gpu_check_runs_every_step_most_valuable_first_and_saves_it() {
    // It counts the errors that gemmlab handles unless it is told not to, as the real one does.
    let sanitizer = format!(
        r#"case "$*" in
        *"memcheck --report-api-errors no "*) {RUN_TARGET} || exit 1 ;;
        *memcheck*) echo '========= ERROR SUMMARY: 1 error'; exit 1 ;;
        esac; echo '========= ERROR SUMMARY: 0 errors'"#
    );
    let machine = Machine::with_tools(&[
        ("nvidia-smi", "echo 535.216.01"),
        ("compute-sanitizer", &sanitizer),
        ("ncu", RUN_TARGET),
    ]);
    machine.gpu_check(&mut with_stand_in(GPU_CHECK), "").exits(0);

    assert!(!machine.output("summary.txt").contains("simulated"), "that needs no GPU");
    machine.gpu_check(&mut without_gpu(GPU_CHECK), "--steps offline").exits(0);

    let summary = fs::read_to_string(machine.path("out/summary.txt")).unwrap();
    assert_eq!(summary, machine.output("summary.txt"));
    assert_eq!(fs::read_dir(machine.path("out")).unwrap().count(), 2);
    let summary = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut rest = &summary[..];
    for line in [
        "driver 535.216.01",
        &format!("verify-{TUNED} passed"),
        "targets-bf16 passed",
        "targets-3xtf32 passed",
        "lab passed",
        "verify-warp_tile passed",
        "verify-persistent skipped: it does not run here",
        "tiles-f32 passed",
        "profile-cublas_f32 saved",
        "memcheck passed",
        "solve-f64 passed",
        "layer-f32 passed",
        "run-gpu skipped: no nvcc",
        "bench passed",
        "counters-warp_tile saved",
        &format!("profile-{TUNED} saved"),
        "simulated-verify passed",
        "bits of warp_tile equal to",
        "predicted-bench passed",
    ] {
        rest = rest.split_once(line).unwrap_or_else(|| panic!("`{line}` in order:\n{summary}")).1;
    }
    assert!(!summary.contains("counters-persistent"), "an L4 cannot run it");
    for file in
        ["machine.txt", "targets-f32.json", "simulated-counts.json", "counters-warp_tile.txt"]
    {
        assert_ne!(machine.output(file), "", "{file}");
    }
    assert!(!machine.output("lab.json").contains("predictions"));
    assert!(machine.output("tiles-f32.json").contains(&format!("{TUNED}/2")));
    let pairs: serde_json::Value =
        serde_json::from_str(&machine.output("predicted-bench.json")).unwrap();
    let pair = &pairs["predictions"][0];
    assert!(pair["measured_ms"].is_number() && pair["prediction"]["ms"].is_number(), "{pair}");

    let other_bits = format!(
        r#"case "$*" in *" sim "*) echo '  warp_tile sim correct 22 0123456789abcdef' ;; *) exec '{BINARY}' "$@" ;; esac"#
    );
    let other = Machine::with_tools(&[("gemmlab", &other_bits)]);
    let mut command = without_gpu(GPU_CHECK);
    other
        .enter(&mut command)
        .arg("--binary")
        .arg(other.path("bin/gemmlab"))
        .arg("--out")
        .arg(machine.path("out"));
    run(&mut command, "--small --kernels warp_tile --steps simulate").exits(0);
    assert!(machine.output("summary.txt").contains("not equal to the simulator's"));
}

#[test]
fn gpu_check_continues_a_run_that_met_its_deadline_and_calls_nothing_failed() {
    let machine = Machine::with_tools(&[("timeout", TIMEOUT)]);
    let check = |cut: &str, flags: &str| {
        let check = machine.gpu_check(
            with_stand_in(GPU_CHECK).env("CUT", cut),
            &format!("--kernels {TUNED} --steps first {flags}"),
        );
        assert!(!check.stdout.contains("FAILED"), "{}", check.stdout);
        (check, machine.take_commands())
    };
    let (first, _) = check("", "--seconds 0");
    first.exits(3).says("To continue, repeat this call");
    assert!(machine.output("summary.txt").contains(" not reached"));

    let (second, _) = check("targets-f32.json", "");
    second.exits(3).says("targets-bf16 passed").says("targets-f32 cut short by the deadline");

    let (third, commands) = check("", "");
    third.exits(0).says("targets-f32 passed");
    assert!(!commands.contains("targets-bf16") && !commands.contains(" verify "), "{commands}");
    assert!(check("", "--again").1.contains(" verify "));
}

#[test]
fn gpu_check_leaves_its_archive_when_it_is_killed_and_a_later_job_resumes_from_that() {
    for signal in [rustix::process::Signal::TERM, rustix::process::Signal::KILL] {
        // The second step says that it has begun, and lasts until the test closes the pipe.
        let waits =
            r#"*"${WAIT:-no such text}"*) echo waiting >&3; while echo >&3; do sleep 1; done ;;"#;
        let machine = Machine::with_tools(&[(
            "timeout",
            &TIMEOUT.replacen("in\n", &format!("in\n{waits}\n"), 1),
        )]);
        let flags = format!("--small --kernels {TUNED} --steps verify-tuned,targets");
        let mut job = with_stand_in("bash");
        machine.enter(&mut job).env("WAIT", "targets-bf16").env("TMPDIR", machine.path(""));
        job.args(["-c", r#"exec "$@" 3>&1"#, "bash", GPU_CHECK, "--binary", BINARY, "--out"]);
        let mut job = job
            .arg(machine.path("first"))
            .args(flags.split(' '))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(job.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "waiting"));
        rustix::process::kill_process(rustix::process::Pid::from_child(&job), signal).unwrap();
        assert!(!job.wait().unwrap().success());
        drop(lines);
        let summary = fs::read_to_string(machine.path("first/summary.txt")).unwrap();
        assert!(summary.contains(" passed") && summary.contains(" not reached"), "{summary}");

        machine.take_commands();
        let mut later = with_stand_in(GPU_CHECK);
        machine
            .gpu_check(later.arg("--resume").arg(machine.path("first").join(ARCHIVE)), &flags)
            .exits(0);
        let commands = machine.take_commands();
        assert!(commands.contains("targets-bf16") && !commands.contains(" verify "), "{commands}");
        assert!(machine.output(&format!("verify-{TUNED}.txt")).contains("correct"));
    }
}

#[test]
fn gpu_check_repeats_only_what_a_new_binary_has_changed() {
    let edited = format!(
        r#"[ "$1" = fingerprints ] || exec '{BINARY}' "$@"
        '{BINARY}' "$@" | sed -E '/^(tuned_simt_small|auto_f32) /s/$/0/'"#
    );
    let machine = Machine::with_tools(&[("timeout", TIMEOUT), ("rebuilt", &edited)]);
    let check = |flags: &str| {
        let mut command = with_stand_in(fs::canonicalize(GPU_CHECK).unwrap());
        machine
            .gpu_check(
                command.current_dir(machine.path("bin")),
                &format!("--kernels 1,{TUNED} {flags}"),
            )
            .exits(0);
        let commands = machine.take_commands();
        Vec::from_iter(commands.lines().filter_map(|line| {
            Some(line.split_once("--kernels ")?.1.split(' ').next()?.to_owned())
        }))
    };
    assert_eq!(check("--steps verify-tuned,verify-ladder,targets").len(), 1 + 2 + 8);
    // The first command only finds the GPU.
    assert_eq!(check("--binary rebuilt --steps verify-tuned,verify-ladder"), ["1", TUNED]);
    let summary = machine.output("summary.txt").split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(summary.contains("targets-f32 out of date") && summary.contains("targets-bf16 passed"));
    assert_eq!(check("--binary rebuilt --steps targets"), ["1", "auto_f32,cublas_f32"]);
    assert_eq!(check("--binary rebuilt --steps verify-ladder --kernels 2"), ["1", "coalesced"]);
    assert!(machine.output("summary.txt").contains("another binary:\nverify-naive "));
}

#[test]
fn gpu_check_refuses_another_cards_archive_and_a_bad_call() {
    let machine = Machine::with_tools(&[]);
    let check = |card: &str, flags: &str| {
        let mut command = with_stand_in(fs::canonicalize(GPU_CHECK).unwrap());
        command.current_dir(machine.path("bin")).env("STAND_IN_CARD", card);
        machine.gpu_check(&mut command, &format!("--seconds 0 --steps first {flags}"))
    };
    check("l4", "").exits(3);
    let archive = fs::read(machine.path("out").join(ARCHIVE)).unwrap();
    check("t4", "").exits(2).says("holds results of another card or driver");

    for (flags, why) in [
        ("--out .", "is not empty"),
        ("--resume bash", "has an archive of its own"),
        ("--resume bash --out new", "is not an archive that this script made"),
        ("--steps offline --out new", "need the archive of a run on a GPU"),
        ("--steps targets,tune", "no steps named 'tune'"),
        ("--tune tuned_simt", "takes a kernel and its settings"),
        ("--sizes 4x4", "takes a list"),
        ("--kernels nave", "unknown name"),
        ("--seconds soon", "whole number"),
        ("--jobs 0", "from 1 to 99"),
        ("--jobs", "needs a value"),
    ] {
        check("l4", flags).exits(2).says(why);
    }
    assert!(fs::read(machine.path("out").join(ARCHIVE)).unwrap() == archive);
}

#[test]
fn gpu_check_goes_on_without_a_kernel_that_deadlocks_is_wrong_or_is_rejected() {
    let machine = Machine::with_tools(&[("timeout", TIMEOUT)]);
    let mut command = with_stand_in(GPU_CHECK);
    command.env("STAND_IN_FAULTS", "hang:coalesced,wrong:shared_tile,reject:tuned_mma");
    machine
        .gpu_check(&mut command, "--kernels 2,3,tuned_mma_bf16,tuned_simt --jobs 2")
        .exits(1)
        .says("verify-coalesced FAILED")
        .says("verify-shared_tile FAILED")
        .says("verify-tuned_mma_bf16 FAILED")
        .says("verify-tuned_simt passed")
        .says("targets-f32 passed");
    let commands = machine.take_commands();
    let uses = |name| {
        commands.lines().filter(|line| line.contains(name) && !line.contains("own-kernel")).count()
    };
    assert_eq!(["coalesced", "shared_tile", "tuned_mma"].map(uses), [1; 3]);
    assert!(
        commands.contains("--kernels tuned_simt,cublas_f32 --sizes 16 --sweep --set="),
        "{commands}"
    );
}

#[test]
fn gpu_check_fails_on_a_hazard_and_goes_on_without_a_profiler() {
    let sanitizer =
        r#"[ "$2" != racecheck ] || echo '========= RACECHECK SUMMARY: 2 hazards displayed'"#;
    let machine = Machine::with_tools(&[
        ("timeout", &TIMEOUT.replace("*) exec", "* | compute-sanitizer* | ncu*) exec")),
        ("compute-sanitizer", sanitizer),
        ("ncu", "echo '==ERROR== ERR_NVGPUCTRPERM'; exit 1"),
    ]);
    machine
        .gpu_check(&mut with_stand_in(GPU_CHECK), "--kernels warp_tile --steps sanitize,counters")
        .exits(1)
        .says("racecheck FAILED")
        .says("synccheck passed")
        .says("counters-warp_tile skipped: no access to the counters");
}

#[test]
#[ignore = "needs nvcc"]
fn gpu_check_on_hopper_times_variants_and_a_students_program() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = with_stand_in(GPU_CHECK);
    script.env("STAND_IN_CARD", "h100").args(["--binary", BINARY, "--out"]).arg(folder.path());
    script.args(["--tune", "tuned_hopper_bf16_small GROUP_M=4,8"]);
    run(&mut script, "--small --seconds 3600 --steps variants,run")
        .exits(0)
        .says("run-sim passed")
        .says("own-kernel passed");
    let variants = from_archive(folder.path(), "variants-*.txt");
    assert_eq!(variants.matches("[GROUP_M=").count(), 2, "{variants}");
}

#[test]
#[ignore = "needs nvcc"]
fn gpu_check_can_sweep_every_setting_that_a_file_suggests() {
    let mut bench = with_stand_in(BINARY);
    let call = "bench --sweep --sizes 32 --iterations 1 --csv";
    let sweep = run(bench.env("STAND_IN_CARD", "h100"), call).exits(0).stdout;
    let files =
        ["kernels", "kernels/tuned"].into_iter().flat_map(|name| fs::read_dir(name).unwrap());
    let sources = files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok());
    let suggested: usize = sources.map(|source| source.matches("\n// Sweep:").count()).sum();
    assert_eq!(sweep.lines().filter(|line| line.contains("],gpu,")).count(), suggested);
    assert!(!sweep.contains("unavailable"), "{sweep}");
}

#[test]
fn gpu_check_stops_at_once_with_no_gpu() {
    Machine::with_tools(&[])
        .gpu_check(&mut without_gpu(GPU_CHECK), "")
        .exits(2)
        .says("no NVIDIA driver");
}

#[test]
fn install_nvcc_fetches_an_installer_if_it_must_and_installs_once() {
    // `curl -fsSL -o FILE URL`, and `installer create --yes --quiet --prefix FOLDER ...`
    let installer = r#"echo "installing $*"; mkdir -p "$5/bin"; cp "$0" "$5/bin/nvcc""#;
    let machine = Machine::with_tools(&[
        ("curl", r#"cp "$HOME/bin/download" "$3""#),
        ("download", installer),
    ]);
    let install = || run(machine.enter(&mut Command::new(INSTALL_NVCC)), "").exits(0);

    let first = install().says("cuda-version=12.2 cuda-nvcc");
    assert_eq!(
        PathBuf::from(first.stdout.trim_end()),
        machine.path(".local/share/gemmlab/cuda/bin/nvcc")
    );
    assert_eq!(install().stderr, "");
}

#[test]
fn install_nvcc_leaves_other_peoples_folders_alone() {
    let machine = Machine::with_tools(&[("micromamba", "exit 99")]);
    run(machine.enter(&mut Command::new(INSTALL_NVCC)).arg("--prefix").arg(machine.0.path()), "")
        .exits(2)
        .says("choose another --prefix");
}
