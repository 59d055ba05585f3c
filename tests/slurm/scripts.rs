//! The scripts that `slurm` prints, run by bash alone, and collected with a mock squeue.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::common::{BINARY, Run, assert_covers, run};
use crate::machine::Machine;

const SWEEP: &str = "slurm --dir sweep --gpu-type l4,t4 bench --sizes 8,16 --kernels naive,cublas_f32 --iterations 1";

fn directives(script: &str) -> Vec<&str> {
    script.lines().filter_map(|line| line.strip_prefix("#SBATCH ")).skip(1).collect()
}

fn run_task(machine: &Machine, task: usize, card: &str) -> Run {
    let mut bash = machine.command("bash");
    run(bash.env("SLURM_ARRAY_TASK_ID", task.to_string()).env("STAND_IN_CARD", card), "job.sh")
}

fn with_script(call: &str) -> Machine {
    let machine = Machine::new();
    machine.write("job.sh", &run(&mut machine.gemmlab(), call).exits(0).stdout);
    machine
}

#[test]
fn flags_override_a_site_file() {
    let machine = Machine::new();
    machine.write("mine.toml", "\u{feff}format = 1\r\naccount = \"my lab\"\r\nmodules = [\"cuda/12.2\"]\r\nsbatch = [\"--qos=low\"]\r\n");
    machine.write("long.toml", "format = 1\nsbatch = [\"--time=60\", \"--time-min=2\"]");
    machine.write("class/ada/01_first_kernel.cu", "").write("class/bo/01_first_kernel.cu", "");
    for (flags, expected) in [
        ("--partition gpu lab", "--gres=gpu:1 --partition=gpu"),
        ("--partition gpu lab --device sim", "--partition=gpu"),
        ("--site class lab", "--partition=gpu --time=01:00:00 --mem=30G --cpus-per-task=1"),
        (
            "--site quest -A p1 --gpu-type a100 --time 5 lab",
            "--gres=gpu:a100:1 --partition=gengpu --account=p1 --time=5 --mem=16G --cpus-per-task=4",
        ),
        (
            "--site quest grade class",
            "--array=1-2 --partition=short --time=01:00:00 --mem=16G --cpus-per-task=4",
        ),
        (
            "--site mine.toml --sbatch=--nice=5 bench --sizes 8,9",
            "--array=1-2 --gres=gpu:1 --account=\"my lab\" --qos=low --nice=5",
        ),
        ("--site long.toml --time 5 lab", "--gres=gpu:1 --time=5 --time-min=2"),
        ("--max-running 2 --sbatch=--gres=gpu:2 bench --sizes 8,9", "--array=1-2%2 --gres=gpu:2"),
        ("--sbatch=--gres=gpu:2 grade class", "--array=1-2 --gres=gpu:2"),
        ("--sbatch=--gpus-per-n=2 lab", "--gpus-per-n=2"),
        ("--sbatch=--gres-flags=x --sbatch=--out=log lab", "--gres=gpu:1 --gres-flags=x --out=log"),
    ] {
        let script = run(&mut machine.gemmlab(), &format!("slurm {flags}")).exits(0).stdout;
        assert_eq!(directives(&script).join(" "), expected);
        assert_eq!(script.contains("module load cuda/12.2"), flags.contains("mine.toml"));
    }
    assert_eq!(fs::read_dir(machine.path("")).unwrap().count(), 4, "printing has made a file");
}

#[test]
fn what_would_fail_in_the_queue_is_refused_at_once() {
    let machine = Machine::new();
    machine
        .write("new.toml", "format = 2")
        .write("typo.toml", "format = 1\npartiton = \"gpu\"")
        .write("mine.cu", "");
    for (flags, why) in [
        ("--site new.toml lab", "it has format 2"),
        ("--site typo.toml lab", "unknown field `partiton`"),
        ("--site nowhere lab", "--site takes class, quest"),
        ("--gpu-type gpu:a100:1 lab", "give only the type"),
        ("--sbatch rm lab", "not an option"),
        ("--sbatch=--gres lab", "not an option"),
        ("--sbatch=--array=1-8%2 bench --sizes 8,9", "pass --max-running"),
        ("--sbatch=--arr=1-8 --submit lab", "pass --max-running"),
        ("--sbatch=--out=log --submit lab", "choose that folder with --dir"),
        ("--sbatch=--wait --submit lab", "already waits"),
        ("--gpu-type l4 --sbatch=--gres=gpu:2 lab", "both say which GPUs"),
        ("--gpu-type l4 --sbatch=--gpus=2 lab", "both say which GPUs"),
        ("--max-running 0 lab", "invalid value"),
        ("doctor", "does not run `doctor`"),
        ("lab --size 0", "nothing to measure"),
        ("lab --report mine.cu", "must end in .html"),
        ("bench --kernels nave", "nave"),
        ("check absent.cu", "cannot read absent.cu"),
        ("check mine.cu --watch", "neither --watch"),
        ("--gpu-type l4,t4 check mine.cu", "one type of GPU"),
        ("grade absent", "absent"),
        ("--dir bin bench --sizes 8,9", "not an empty folder"),
        ("--submit lab", "sbatch was not found"),
        ("collect mine.cu", "not the script of a job"),
    ] {
        run(&mut machine.gemmlab(), &format!("slurm {flags}")).exits(2).says(why);
    }
    run(machine.gemmlab().args(["slurm", "--partition", "gpu\ntouch ran"]), "lab")
        .exits(2)
        .says("line break");
    assert_eq!(fs::read_dir(machine.path("")).unwrap().count(), 4, "a refusal has left a file");
}

#[test]
fn a_single_task_on_a_named_gpu_is_never_simulated() {
    let machine = with_script("slurm --gpu-type a100 lab --size 16");
    run(machine.command("bash").env("STAND_IN_INIT", "100"), "job.sh").exits(2).says("sees no GPU");
    for (flags, needs_gpu) in [
        ("--gpu-type a100 bench", true),
        ("--gpu-type a100 check job.sh", true),
        ("--sbatch=--gres=gpu:a100:2 lab", true),
        ("--sbatch=--gres=gpu:2 lab", false),
        ("--gpu-type a100 lab --device auto", false),
        ("lab", false),
    ] {
        let script = run(&mut machine.gemmlab(), &format!("slurm {flags}")).exits(0).stdout;
        assert_eq!(script.contains("--device gpu"), needs_gpu, "{flags}");
    }
}

#[test]
fn any_name_stays_text() {
    let config = ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    };
    proptest!(config, |(name in r#"([ '"`$;&|<>*?!#~{}()\\\n%é-]|\$\(touch ran\)|`touch ran`){1,8}"#)| {
        let (machine, saved) = (Machine::new(), format!("{name}.json"));
        let mut gemmlab = machine.gemmlab();
        gemmlab.args(["slurm", &format!("--dir={name}"), &format!("--account={}", name.replace('\n', "n"))]);
        gemmlab.args(["bench", &format!("--output={saved}")]);
        machine.write("job.sh", &run(&mut gemmlab, "--sizes 4,5 --kernels cpu --iterations 1").exits(0).stdout);
        (1..=2).for_each(|task| drop(run_task(&machine, task, "l4").exits(0)));
        run(&mut machine.gemmlab(), "slurm collect job.sh").exits(0);
        prop_assert_eq!(machine.read(&saved), machine.read(&format!("{name}/results.json")));
        prop_assert!(!machine.path("ran").exists());
    });
}

#[test]
fn parts_merge_and_the_missing_are_named() {
    let machine = with_script(&format!("{SWEEP} --plot both.svg"));
    assert!(machine.read("job.sh").contains("sbatch --array=3-4 --gres=gpu:t4:1 job.sh"));
    run_task(&machine, 1, "l4").exits(0);
    // With no record of its submission, the job is found by its name.
    let script = machine.read("job.sh");
    let name = script.lines().find_map(|line| line.strip_prefix("#SBATCH --job-name=")).unwrap();
    let tasks =
        "'2|7|PENDING|Resources' '2|5|FAILED|None' '3|8|TIMEOUT|TimeLimit' '4|8|PREEMPTED|None'";
    machine.tool("bin/squeue", &format!("printf '%s|{name}|\\n' {tasks}"));
    run(&mut machine.gemmlab(), "slurm collect job.sh")
        .exits(2)
        .says("task 2 (bench at 16 on gpu:l4:1): PENDING (Resources)")
        .says("task 3 (bench at 8 on gpu:t4:1): failed: TIMEOUT")
        .says("task 4 (bench at 16 on gpu:t4:1): failed: PREEMPTED")
        .says("gemmlab slurm rerun job.sh");
    assert!(machine.read("sweep/report.html").contains("Some tasks have no result"));
    for (task, why) in
        [(1, "has finished"), (2, "still in the queue"), (0, "no task 0"), (5, "no task 5")]
    {
        run(&mut machine.gemmlab(), &format!("slurm rerun job.sh {task}")).exits(2).says(why);
    }

    // A task that lands on a node whose GPU does not work says so.
    machine.tool("bin/squeue", "true");
    run(
        machine.command("bash").env("SLURM_ARRAY_TASK_ID", "2").env("STAND_IN_INIT", "100"),
        "job.sh",
    )
    .exits(2)
    .says("sees no GPU");

    // The first has finished, so it must not run again on the other card.
    for (task, card) in [(1, "t4"), (2, "l4"), (3, "t4"), (4, "t4")] {
        run_task(&machine, task, card).exits(0);
    }
    run(&mut machine.gemmlab(), "slurm collect job.sh")
        .exits(0)
        .says("size kernel Stand-in L4 Stand-in T4");
    let rows = run(&mut machine.gemmlab(), "slurm collect job.sh --json").exits(0).rows();
    let cards: Vec<_> = rows
        .iter()
        .step_by(2)
        .map(|row| format!("{} {}", row["m"], row["card"].as_str().unwrap()))
        .collect();
    assert_eq!(cards, ["8 Stand-in L4", "16 Stand-in L4", "8 Stand-in T4", "16 Stand-in T4"]);
    assert_eq!(machine.read("sweep/results.csv").lines().count(), 1 + rows.len());
    assert!(machine.read("both.svg").contains("naive, Stand-in T4"));
}

#[test]
fn a_part_that_is_cut_short_or_a_silent_controller_loses_no_other_part() {
    let machine = with_script(SWEEP);
    run_task(&machine, 1, "l4").exits(0);
    machine.write("sweep/task-1.json", &machine.read("sweep/task-1.json")[..200]);
    run_task(&machine, 2, "l4").exits(0);
    machine.tool("bin/squeue", "echo 'Unable to contact slurm controller' >&2; exit 1");
    run(&mut machine.gemmlab(), "slurm collect job.sh")
        .exits(2)
        .says("Unable to contact")
        .says("task 1 (bench at 8 on gpu:l4:1): failed")
        .says("16 naive");
    run(&mut machine.gemmlab(), "slurm rerun job.sh").exits(2).says("Unable to contact");
}

#[test]
fn a_job_and_a_site_of_format_1_still_open() {
    let machine = Machine::new();
    let script = include_str!("../formats/job-1.sh").replace("/opt/gemmlab/gemmlab", BINARY);
    machine
        .write("job.sh", &script.replace("/home/student", "."))
        .write("site.toml", include_str!("../formats/site-1.toml"));
    (1..=2).for_each(|task| drop(run_task(&machine, task, "l4").exits(0)));
    let today = run(&mut machine.gemmlab(), "slurm collect job.sh --json").exits(0).json();
    assert_covers(
        &today,
        &serde_json::from_str(include_str!("../formats/merged-1.json")).unwrap(),
        "",
    );
    run(&mut machine.gemmlab(), "slurm --site site.toml lab").exits(0).says("--gres=gpu:a100:1");
}
