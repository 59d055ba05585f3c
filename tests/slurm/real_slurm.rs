//! Jobs through the Slurm that `.ci/with-slurm` starts. It numbers its L4 0 and its T4 1, and so does
//! the stand-in driver, so a task sees the card that Slurm gave it.

use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use crate::common::{Run, run};
use crate::machine::Machine;

fn on_cluster(machine: &Machine, program: &str) -> Command {
    assert!(
        env::var_os("GEMMLAB_TEST_SLURM").is_some(),
        "run this under .ci/with-slurm, not on a shared cluster"
    );
    let mut command = machine.command(program);
    let passed_on = ["PATH", "SLURM_CONF", "NVCC"]
        .into_iter()
        .filter_map(|name| Some((name, env::var_os(name)?)));
    command.envs(passed_on).env("STAND_IN_CARD", "l4,t4");
    command
}

fn gemmlab(machine: &Machine, arguments: &str) -> Run {
    run(&mut on_cluster(machine, crate::common::BINARY), arguments)
}

/// Holds task 2 at its start, and cancels it there.
fn cancelling_task_2(machine: &Machine, arguments: &str) -> Run {
    let stall = r#"if [ "${SLURM_ARRAY_TASK_ID-}" = 2 ]; then echo "$SLURM_ARRAY_JOB_ID"_2 >"$HOME/stalled"; sleep 100; fi"#;
    // Bash expands the name that it is given, so that must be a plain one.
    let hook = tempfile::NamedTempFile::new().unwrap();
    fs::write(&hook, stall).unwrap();
    thread::scope(|scope| {
        let submitter = scope.spawn(|| {
            run(on_cluster(machine, crate::common::BINARY).env("BASH_ENV", hook.path()), arguments)
        });
        while !submitter.is_finished() {
            let id = fs::read_to_string(machine.path("stalled")).unwrap_or_default();
            if id.ends_with('\n') {
                run(&mut on_cluster(machine, "scancel"), &id).exits(0);
                break;
            }
            thread::sleep(Duration::from_millis(100));
        }
        submitter.join().unwrap()
    })
}

#[test]
#[ignore = "needs Slurm"]
fn a_lab_is_submitted_and_followed() {
    let machine = Machine::new();
    gemmlab(&machine, "slurm --partition gpu --gpu-type t4 --mem 1G --time 5 --submit lab --size 16 --iterations 1 --report lab.html")
        .exits(0)
        .says("Submitted batch job")
        .says("GPU: Stand-in T4")
        .says("The report is in");
    assert!(machine.read("lab.html").contains("Stand-in T4") && !machine.path("ran").exists());
}

#[test]
#[ignore = "needs Slurm"]
fn a_printed_script_is_one_that_sbatch_takes() {
    let machine = Machine::new();
    let mut print = on_cluster(&machine, crate::common::BINARY);
    print.args(["slurm", "--sbatch", r#"--comment=it's "a" #1 \ $(touch ran)"#]);
    machine.write(
        "job.sh",
        &run(&mut print, "--dir out bench --sizes 8,9 --kernels naive").exits(0).stdout,
    );
    let id = run(&mut on_cluster(&machine, "sbatch"), "--parsable --output=/dev/null job.sh")
        .exits(0)
        .stdout;
    gemmlab(&machine, "slurm collect --wait job.sh").exits(0).says("9 naive");
    run(&mut on_cluster(&machine, "squeue"), &format!("--states=all --format=%k --jobs {id}"))
        .says(r#"it's "a" #1 \ $(touch ran)"#);
}

#[test]
#[ignore = "needs Slurm"]
fn a_renamed_job_is_found_and_its_rerun_ignores_the_environment() {
    let machine = Machine::new();
    let flags = "--partition gpu --time 5 --cpus 1 --max-running 2 --sbatch=--job-name=mine";
    let script = gemmlab(
        &machine,
        &format!(
            "slurm {flags} --dir out bench --device cpu --sizes 8,9 --kernels cpu --iterations 1"
        ),
    )
    .exits(0)
    .stdout;
    machine.write("job.sh", &script);
    let slurm =
        |program, arguments: &str| run(&mut on_cluster(&machine, program), arguments).exits(0);
    let id = slurm("sbatch", "--parsable --hold job.sh").stdout;
    gemmlab(&machine, "slurm rerun job.sh 1").exits(2).says("still in the queue");
    slurm("scancel", &id);

    machine.write("job.sh", &script.replace("--time=5", "-t 7 # longer"));
    let mut rerun = on_cluster(&machine, crate::common::BINARY);
    rerun.env("SBATCH_PARTITION", "nowhere").env("SBATCH_TIMELIMIT", "1");
    rerun.env("SBATCH_CPUS_PER_GPU", "2").env("SBATCH_ARRAY_INX", "5");
    let said = run(&mut rerun, "slurm rerun job.sh").exits(0).says("9 matrixmultiply").stderr;
    let id = said.lines().find_map(|line| line.strip_prefix("Submitted batch job ")).unwrap();
    slurm("scontrol", &format!("show job {id}"))
        .says("ArrayTaskThrottle=2 JobName=mine")
        .says("TimeLimit=00:07:00");
}

#[test]
#[ignore = "needs Slurm"]
fn a_sweep_survives_a_cancelled_task() {
    let machine = Machine::new();
    cancelling_task_2(&machine, "slurm --dir sweep --gpu-type l4,t4 --submit bench --sizes 8,16 --kernels naive --iterations 1")
        .exits(2)
        .says("task 2 (bench at 16 on gpu:l4:1): failed: CANCELLED")
        .says("gemmlab slurm rerun sweep");
    assert_eq!(machine.read("sweep/results.csv").lines().count(), 1 + 3);

    let written = || fs::metadata(machine.path("sweep/task-1.json")).unwrap().modified().unwrap();
    let before = written();
    let rows = gemmlab(&machine, "slurm rerun sweep 2 --json").exits(0).rows();
    let cards: Vec<_> = rows.iter().map(|row| row["card"].as_str().unwrap()).collect();
    assert_eq!(cards, ["Stand-in L4", "Stand-in L4", "Stand-in T4", "Stand-in T4"]);
    assert_eq!(written(), before);
}

#[test]
#[ignore = "needs Slurm and nvcc"]
fn a_class_is_graded_in_shares_and_a_check_keeps_its_verdict() {
    let machine = Machine::new();
    machine
        .write("course.toml", "format = 1\n[[exercise]]\nname = \"01_first_kernel\"\npoints = 3\n");
    for (student, folder) in [("ada", "solutions"), ("bo o'Neil", "solutions"), ("cy", "starters")]
    {
        let kernel = fs::read_to_string(format!("exercises/{folder}/01_first_kernel.cu")).unwrap();
        machine.write(&format!("class/{student}/01_first_kernel.cu"), &kernel);
    }
    cancelling_task_2(&machine, "slurm --dir job --submit grade class --course course.toml")
        .exits(2)
        .says("task 2 (share 2 of 3): failed: CANCELLED");
    assert!(
        !machine.path("grades/grades.csv").exists(),
        "a class with a share missing has no grades"
    );
    gemmlab(&machine, "slurm rerun job")
        .exits(0)
        .says("3 students, with a mean of 2.0 of 3 points");
    assert!(machine.read("grades/grades.csv").contains("bo o'Neil"));

    // C++ cannot include a file from under this machine's name, which has a double quote.
    let mut check = on_cluster(&machine, crate::common::BINARY);
    check.args(["slurm", "--submit", "check"]);
    check.arg(fs::canonicalize("exercises/starters/01_first_kernel.cu").unwrap());
    let check = run(&mut check, "--args a,b,bias,c,m,n,k --json");
    assert_eq!(check.exits(1).json()["findings"][0]["kind"], "wrong-result");
}

#[test]
#[ignore = "needs Slurm"]
fn a_rejected_job_shows_slurms_message() {
    let machine = Machine::new();
    gemmlab(&machine, "slurm --partition nowhere --dir job --submit lab")
        .exits(2)
        .says("sbatch: error: invalid partition specified: nowhere");
    assert!(!machine.path("job").exists());
    gemmlab(&machine, "slurm --gpu-type l4,h100 --submit bench --sizes 8 --kernels naive")
        .exits(2)
        .says("sbatch: error:")
        .says("Stand-in L4")
        .says("task 2 (bench at 8 on gpu:h100:1): failed");
}
