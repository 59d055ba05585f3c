//! What `slurm` tells sbatch and asks squeue, with mocks of both.

use crate::common::run;
use crate::machine::Machine;

const SWEEP: &str = "--dir sweep --submit bench --sizes 8,9";

/// Its sbatch accepts every job as number 7 of the cluster `far`, and its queue is empty.
fn with_mocks() -> Machine {
    let machine = Machine::new();
    machine
        .tool("bin/sbatch", r#"echo "$* ${SBATCH_WAIT-}${SBATCH_GPUS-}." >>calls; echo '7;far'"#)
        .tool("bin/squeue", "true")
        .tool("bin/scontrol", "echo 'ClusterName = near'");
    machine
}

/// The options of each call of sbatch, between the job's name and its logs.
fn calls(machine: &Machine) -> Vec<String> {
    let options = |call: &str| {
        assert!(call.ends_with("job.sh ."), "a variable reached sbatch: {call}");
        call.split_once(" --output=").unwrap().0.split_once(' ').unwrap().1.to_owned()
    };
    machine.read("calls").lines().map(options).collect()
}

#[test]
fn the_scripts_options_go_on_the_command_line_even_once_edited() {
    let machine = with_mocks();
    let gemmlab = |arguments: &str| {
        run(machine.gemmlab().env("SBATCH_WAIT", "1").env("SBATCH_GPUS", "4"), arguments)
    };
    gemmlab("slurm lab").exits(0).says("yours sets SBATCH_");
    gemmlab(&format!("slurm -A mine --time 5 {SWEEP}")).says("batch job 7 on cluster far");

    let edited = "#SBATCH -t 9 --mem 2G# more\n#SBATCH --comment='a \"b\" \\'#'\n##SBATCH --hold";
    let script = machine.read("sweep/job.sh").replace("#SBATCH --time=5", edited);
    let script = script.replace("--gres=gpu:1", "--gres=gpu:2").replace("=1-2", "=1-2%1");
    machine.write("sweep/job.sh", &format!("{script}#SBATCH --too-late\n"));
    gemmlab("slurm rerun sweep 2").exits(2);
    assert_eq!(
        calls(&machine),
        [
            "--array=1-2 --gres=gpu:1 --account=mine --time=5 --array=1-2",
            r#"--array=1-2%1 --gres=gpu:2 --account=mine -t9 --mem=2G --comment=a "b" '# --array=2%1"#
        ]
    );
}

#[test]
fn each_call_is_throttled_and_so_is_a_rerun() {
    let machine = with_mocks();
    machine.write("site.toml", "format = 1\nmax_running = 3\nsbatch = [\"--gres=disk:5\"]");
    run(&mut machine.gemmlab(), &format!("slurm --site site.toml --gpu-type l4,t4 {SWEEP}"));
    run(&mut machine.gemmlab(), "slurm rerun sweep 4");
    assert_eq!(
        calls(&machine),
        [
            "--array=1-2%3 --gres=gpu:l4:1,disk:5",
            "--array=3-4%3 --gres=gpu:t4:1,disk:5",
            "--array=4%3 --gres=gpu:t4:1,disk:5"
        ]
    );
}

#[test]
fn a_job_is_found_under_any_name_on_any_cluster() {
    let machine = with_mocks();
    run(&mut machine.gemmlab(), &format!("slurm --sbatch=--job-name=mine {SWEEP}"));
    // A task that the user submitted records its own job. This one then exits, having no work.
    let mut task = machine.command("bash");
    task.env("SLURM_ARRAY_JOB_ID", "9").env("SLURM_CLUSTER_NAME", "near");
    run(task.env("SLURM_ARRAY_TASK_ID", "99"), "sweep/job.sh").exits(2);
    let queue = r#"case "$* ${SLURM_CLUSTERS-}" in
        *--user=*--clusters=far\ ) echo '1|7|RUNNING|None|mine|' ;;
        *--clusters=* | *elsewhere) echo '1|9|SUSPENDED|None|unrelated|' ;;
        *--user=*) echo '2|9|CONFIGURING|None|other|'; echo '1|7|STOPPED|None|unrelated|' ;;
    esac"#;
    machine.tool("bin/squeue", queue);
    run(machine.gemmlab().env("SLURM_CLUSTERS", "elsewhere"), "slurm collect sweep")
        .says("task 1 (bench at 8 on gpu:1): RUNNING")
        .says("task 2 (bench at 9 on gpu:1): CONFIGURING");
    run(&mut machine.gemmlab(), "slurm rerun sweep 1").exits(2).says("still in the queue");
}

#[test]
fn a_task_is_seen_to_finish_without_another_query() {
    let machine = with_mocks();
    let queue = "echo >>queries; echo '1|7|RUNNING|None||'
        (/bin/sleep 0.7; echo 0 >job/task-1.status) >/dev/null 2>&1 &";
    machine.tool("bin/sbatch", "echo 7").tool("bin/squeue", queue);
    run(&mut machine.gemmlab(), "slurm --dir job --submit lab").exits(0).says("RUNNING");
    assert_eq!(machine.read("queries"), "\n");
}
