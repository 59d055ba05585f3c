//! Each machine that `doctor` knows, made of the stand-in driver and mock tools.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::common::{Run, assert_covers, run, stand_in_library};
use crate::machine::Machine;

fn nvcc(release: &str, compiling: &str) -> String {
    format!(
        r#"if [ "$1" = --version ]; then echo "Cuda compilation tools, release {release}, V"; else {compiling}; fi"#
    )
}

fn healthy() -> Machine {
    let machine = Machine::new();
    machine.tool("bin/nvcc", &nvcc("12.2", "true")).tool("bin/nvidia-smi", "echo 580.65.06");
    machine
}

fn with(machine: &Machine, variables: &[(&str, &str)]) -> Command {
    let mut command = machine.gemmlab();
    command.envs(variables.iter().copied());
    command
}

/// Requires exactly this problem, and returns the screen.
#[track_caller]
fn finds(machine: &Machine, variables: &[(&str, &str)], kind: &str) -> Run {
    let json = run(&mut with(machine, variables), "doctor --json").exits(0).json();
    let kinds: Vec<_> =
        json["problems"].as_array().unwrap().iter().map(|problem| &problem["kind"]).collect();
    assert_eq!(kinds, [kind], "{json:#}");
    run(&mut with(machine, variables), "doctor").exits(0)
}

#[test]
fn a_healthy_machine_is_described() {
    run(&mut healthy().gemmlab(), "doctor")
        .exits(0)
        .says("GPU 0 Stand-in L4, compute capability 8.9, 1 GB")
        .says("driver 580.65.06, for CUDA 13.0")
        .says("nvcc 12.2")
        .says("multistage on the GPU")
        .says("tma_wgmma only in the simulator: the kernel needs compute capability 9.0")
        .says("No problems found");
}

#[test]
fn the_bug_report_keeps_format_1_and_no_other_variables() {
    let job = [("SLURM_JOB_ID", "7"), ("SLURM_JOB_GPUS", "0"), ("SECRET_TOKEN", "hunter2")];
    let report =
        run(&mut with(healthy().tool("bin/nvcc", &nvcc("13.2", "true")), &job), "doctor --json");
    let mut today = report.json();
    today["rungs"].as_array_mut().unwrap().truncate(1);
    assert_covers(
        &today,
        &serde_json::from_str(include_str!("../formats/doctor-1.json")).unwrap(),
        "",
    );
    assert!(!report.stdout.contains("hunter2"));
}

#[test]
fn each_reason_for_having_no_gpu_has_its_own_fix() {
    let (machine, no_driver) = (healthy(), ("GEMMLAB_LIBCUDA", "no-such-driver.so"));
    let (job, node) = (("SLURM_JOB_ID", "7"), ("SLURMD_NODENAME", "n1"));
    let hidden = ("CUDA_VISIBLE_DEVICES", "");
    finds(&machine, &[no_driver], "no-gpu")
        .says("rungs run here in the simulator")
        .says("version unknown without a GPU");
    finds(&machine, &[hidden], "gpus-hidden").says("unset CUDA_VISIBLE_DEVICES");
    finds(&machine, &[("STAND_IN_INIT", "34")], "stub-driver").says("LD_LIBRARY_PATH");
    finds(&machine, &[("STAND_IN_INIT", "803")], "no-gpu").says("unsupported display driver");

    machine.tool("bin/sbatch", "exit 1");
    finds(&machine, &[no_driver], "login-node").says("gemmlab slurm");
    finds(&machine, &[no_driver, job], "outside-allocation").says("srun");
    finds(&machine, &[hidden, job, node], "job-without-gpu")
        .says("--gres=gpu:1")
        .says("Slurm job 7");
    finds(&machine, &[hidden, job, node, ("SLURM_JOB_GPUS", "0")], "gpus-hidden");
}

#[test]
fn under_wsl2_the_advice_names_the_library_of_the_windows_driver() {
    let (machine, wsl) = (healthy(), ("WSL_DISTRO_NAME", "Ubuntu"));
    for code in ["100", "803"] {
        finds(&machine, &[wsl, ("STAND_IN_INIT", code)], "no-gpu")
            .says("export LD_LIBRARY_PATH=/usr/lib/wsl/lib:");
    }
    finds(&machine, &[wsl, ("GEMMLAB_LIBCUDA", "no-such-driver.so")], "no-gpu")
        .says("driver in Windows and none in Linux");
    finds(&machine, &[wsl, ("STAND_IN_INIT", "34")], "stub-driver").says("`stubs`");
}

#[test]
fn a_cublas_that_is_older_than_the_card_is_a_problem() {
    finds(&healthy(), &[("STAND_IN_CARD", "rtx5090")], "cublas-missing")
        .says("cuBLAS 12.2.5 is older than the Stand-in RTX5090")
        .says("fix: run `pip install --upgrade");
}

#[test]
fn a_job_that_has_a_gpu_without_asking_is_fine() {
    let job = [("SLURM_JOB_ID", "7"), ("SLURMD_NODENAME", "n1"), ("SLURM_CPUS_PER_TASK", "1")];
    run(&mut with(&healthy(), &job), "doctor").says("1 CPU available").says("No problems found");
}

#[test]
fn each_problem_with_nvcc_has_its_own_fix() {
    let machine = healthy();
    finds(&machine, &[("NVCC", "none")], "nvcc-missing").says("unset NVCC");
    finds(&machine, &[("NVCC", "/no/such/nvcc")], "nvcc-broken").says("/no/such/nvcc");

    machine.tool("bin/nvcc", &nvcc("12.5", "true"));
    finds(&machine, &[("STAND_IN_CUDA", "12020")], "nvcc-newer-than-driver")
        .says("module load cuda/12.2")
        .says("naive on the GPU");
    machine.tool("bin/nvcc", &nvcc("13.0", "true"));
    finds(&machine, &[("STAND_IN_CARD", "v100")], "nvcc-dropped-card")
        .says("use nvcc 12.2")
        .says("naive on the GPU");

    let refusal = "echo '#error -- unsupported GNU version! gcc versions later than 12 are not supported!' >&2; exit 1";
    machine.tool("bin/nvcc", &nvcc("12.2", refusal));
    finds(&machine, &[], "host-compiler-too-new").says("-ccbin g++-12");
    machine.tool("bin/nvcc", &nvcc("12.2", "echo 'gcc: No such file' >&2; exit 1"));
    finds(&machine, &[], "nvcc-broken").says("gcc: No such file");

    fs::remove_file(machine.path("bin/nvcc")).unwrap();
    machine.tool("toolkit/bin/nvcc", &nvcc("12.2", "true"));
    let toolkit = machine.path("toolkit");
    for variable in ["CUDA_HOME", "CONDA_PREFIX"] {
        finds(&machine, &[(variable, toolkit.to_str().unwrap())], "nvcc-off-path")
            .says("export PATH=");
    }
}

#[test]
fn cublas_is_found_where_modules_conda_and_pip_put_it() {
    finds(&healthy(), &[("GEMMLAB_LIBCUBLAS", "no-such-cublas.so")], "cublas-missing")
        .says("pip install");
    finds(&healthy(), &[("STAND_IN_FAULTS", "init:cublas")], "cublas-missing")
        .says("did not start");
    for (variable, file) in [
        (Some("EBROOTCUDA"), "root/lib64/libcublas.so.12"),
        (Some("NVHPC_ROOT"), "root/math_libs/lib64/libcublas.so.12"),
        (Some("CONDA_PREFIX"), "root/lib/libcublas.so.13"),
        (None, "lib64/libcublas.so.11"),
        (None, "packages/nvidia/cublas/lib/libcublas.so.12"),
        (None, "packages/nvidia/cu13/lib/libcublas.so.13"),
    ] {
        let machine = healthy();
        machine.tool("bin/python3", r#"echo; echo "$HOME/packages""#);
        fs::create_dir_all(machine.path(file).parent().unwrap()).unwrap();
        symlink(stand_in_library(), machine.path(file)).unwrap();
        let mut command = machine.gemmlab();
        command
            .env_remove("GEMMLAB_LIBCUBLAS")
            .envs(variable.map(|name| (name, machine.path("root"))));
        run(&mut command, "doctor").says(file).says("No problems found");
    }
}

#[test]
fn one_of_several_gpus_can_be_chosen() {
    let (machine, two) = (healthy(), [("STAND_IN_CARD", "t4,h100")]);
    run(&mut with(&machine, &two), "doctor --gpu-index 1")
        .says("T4, compute capability 7.5, 1 GB GPU 1 Stand-in H100, compute capability 9.0, 1 GB (chosen)")
        .says("persistent on the GPU");
    for (flag, card) in [("", "Stand-in T4"), ("--gpu-index 1", "Stand-in H100")] {
        let bench = run(
            &mut with(&machine, &two),
            &format!("bench --sizes 8 --kernels naive --json {flag}"),
        );
        assert_eq!(bench.exits(0).json()["machine"]["gpu"]["name"], card);
    }
    run(&mut with(&machine, &two), "lab --gpu-index 2").exits(2).says("there is no GPU 2");
    finds(&machine, &[("GEMMLAB_GPU_INDEX", "first")], "gpu-unusable").says("not a number");
}

#[test]
fn completions_work_in_bash() {
    let machine = Machine::new();
    machine.write("completions", &run(&mut machine.gemmlab(), "completions bash").exits(0).stdout);
    let press_tab = r#". ./completions; COMP_WORDS=(gemmlab slurm --gpu-t); COMP_CWORD=2; _gemmlab gemmlab --gpu-t slurm; echo "${COMPREPLY[@]}""#;
    assert_eq!(run(machine.command("bash").args(["-c", press_tab]), "").stdout, "--gpu-type\n");
}
