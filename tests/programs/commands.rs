//! `gemmlab run -- COMMAND`, on a project with its own build files and checker.

use std::fs;

use serde_json::Value;

use crate::list;
use crate::workspace::Workspace;

/// In a folder whose name make and CMake can take.
fn project() -> Workspace {
    let folder = Workspace::plain();
    for file in fs::read_dir("tests/programs/projects").unwrap().map(Result::unwrap) {
        folder.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    folder
}

fn saved(folder: &Workspace) -> Value {
    serde_json::from_str(&folder.read("result.json")).unwrap()
}

/// The checker has run the program at three sizes, and the plug-in once.
fn assert_checked(folder: &Workspace, command: &str) {
    let run = folder.run(&format!("run -o result.json -- {command}"));
    let run = run.exits(0).says("checked in").says("scale: scale_each <<<1, 1000>>>");
    let result = saved(folder);
    let places = list(&result, "launches").iter().map(|site| {
        assert!(site["prediction"].is_object());
        (site["file"].as_str().unwrap().rsplit('/').next().unwrap(), site["line"].as_u64().unwrap())
    });
    let mut places: Vec<_> = places.collect();
    places.sort_unstable();
    assert_eq!(
        places,
        [&[("main.cpp", 21); 3][..], &[("plugin.cu", 9)], &[("scale.cu", 14); 3]].concat()
    );
    assert_eq!(run.stderr.matches("are predictions for the H100").count(), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn a_makefile_builds_and_its_programs_run_again_later() {
    let folder = project();
    assert_checked(&folder, "make -j2 check");

    // The script hides the program's status, but not its finding, which is shown once.
    let script = ["run", "-o", "result.json", "--", "sh", "-c", "./scale 4 8; ./scale 4 8; true"];
    let run =
        folder.run_with(&script, "").exits(1).says("2 CUDA programs, and exited with status 0");
    let result = saved(&folder);
    assert!(
        list(&result, "findings")
            .iter()
            .all(|own| own["kind"] == "out-of-bounds" && own["line"] == 8)
    );
    assert_eq!(run.stderr.matches("error[").count(), list(&result, "findings").len());
    folder.run("run -- make absent").exits(1).says("no CUDA program, and exited with status 2");
}

#[test]
#[ignore = "needs nvcc and CMake"]
fn cmake_configures_in_one_run_and_builds_in_another() {
    let folder = project();
    folder.run("run -- cmake -B build").exits(0);
    assert_checked(&folder, "make -j2 -C build all check");
}

#[test]
#[ignore = "needs nvcc"]
fn files_that_share_device_code_are_linked() {
    let folder = project();
    let run = folder.run("run main.cpp scale.cu factor.cu -- 4 4").exits(0);
    assert_eq!(run.stdout, "scale.cu factor.cu 18\n");
    folder.run("run main.cpp scale.cu").exits(1).says("Undefined reference to '_Z6scaledf'");
}

#[test]
#[ignore = "needs nvcc"]
fn a_program_that_was_built_elsewhere_is_served_or_told_how_to_rebuild() {
    let folder = Workspace::new();
    folder.write("main.cu", "__global__ void k(int* x) { *x = 1; }\nint main() { k<<<1, 1>>>(0); cudaDeviceSynchronize(); }");
    let nvcc = std::path::PathBuf::from(std::env::var_os("NVCC").unwrap());
    for (flags, status, why) in [
        ("-cudart=shared", 1, "in program, argument 1 of k is a null pointer"),
        ("-cudart=static", 2, "linked in statically"),
        ("-cudart=shared -gencode=arch=compute_80,code=sm_80", 2, "the simulator needs PTX"),
    ] {
        let mut command = std::process::Command::new(&nvcc);
        command.current_dir(folder.path("")).args(["main.cu", "-o", "program", "-ccbin"]);
        command.arg(nvcc.with_file_name(format!("{}-conda-linux-gnu-g++", std::env::consts::ARCH)));
        crate::common::run(&mut command, flags).exits(0);
        let run = folder.run("run -- ./program").exits(status).says(why);
        assert_eq!(run.stderr.contains("rebuild it"), status == 2);
    }
    folder.run("run -- ./absent").exits(2).says("cannot run ./absent");
}
