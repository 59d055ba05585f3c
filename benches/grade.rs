//! How long `gemmlab grade` takes on one core: for each answer, beside nvcc, and as the class grows.

#[path = "../src/kernel/nvcc.rs"]
#[allow(dead_code)]
mod nvcc;
#[allow(dead_code)]
mod rounds;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use self::nvcc::{Nvcc, output_of};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const BUILT_IN: &str = "exercises";
const COURSES: [&str; 2] = [BUILT_IN, "examples/course"];
const ANSWERS: usize = 3;

fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    output_of(command).unwrap_or_else(|printed| panic!("{printed}"));
    start.elapsed().as_secs_f64()
}

/// Each student hands in the solution, and has a manual comment under their name in the roster.
/// A comment in the source makes `distinct` of them, which share no saved mark.
fn grade(course: &Path, solution: &Path, students: usize, distinct: usize) -> f64 {
    let (home, text) = (
        tempfile::tempdir().expect("there is a temporary folder"),
        fs::read_to_string(solution).expect("it is text"),
    );
    let name = solution.file_stem().unwrap_or_default().display();
    let whole = fs::read_to_string(course.join("course.toml")).expect("it is text");
    let is_kept =
        |part: &&str| part.contains("format = 1") || part.contains(&format!("/{name}.cu"));
    let only = Vec::from_iter(whole.split("[[exercise]]").filter(is_kept)).join("[[exercise]]");
    let only = only.replace("\"references/", &format!("\"{}/references/", course.display()));
    fs::write(home.path().join("course.toml"), only).expect("it is writable");
    fs::create_dir(home.path().join("class")).expect("it is writable");
    let (mut roster, mut manual) = ("Name,Username\n".to_owned(), "format = 1\n".to_owned());
    for student in 0..students {
        roster += &format!("Student {student},{student}\n");
        manual += &format!(
            "[[mark]]\nstudent = 'Student {student}'\nexercise = '{name}'\ncomment = 'Seen.'\n"
        );
        let file = home.path().join(format!("class/{student}.cu"));
        fs::write(file, format!("{text}// {}\n", student % distinct)).expect("it is writable");
    }
    fs::create_dir_all(home.path().join("grades/finished")).expect("it is writable");
    for (file, text) in [("roster.csv", roster), ("grades/manual.toml", manual)] {
        fs::write(home.path().join(file), text).expect("it is writable");
    }
    let mut gemmlab = Command::new(env!("CARGO_BIN_EXE_gemmlab"));
    gemmlab.current_dir(home.path()).env("RAYON_NUM_THREADS", "1");
    let arguments = "grade class --course course.toml --roster roster.csv --jobs 1";
    let taken = seconds(gemmlab.args(arguments.split(' ')));
    let grades = fs::read_to_string(home.path().join("grades/grades.json")).expect("it is text");
    assert_eq!(grades.matches("\"status\": \"passed\"").count(), students, "{grades}");
    taken
}

fn main() {
    if !rounds::is_wanted("grade") {
        return;
    }
    let Ok(Some(nvcc)) = Nvcc::find() else {
        return println!("The benchmark of `grade` needs nvcc: {}", nvcc::HOW_TO_GET);
    };
    let scratch = tempfile::tempdir().expect("there is a temporary folder");
    println!("Each further answer, on one core, and as a multiple of `nvcc --ptx` on it:");
    for course in COURSES.map(|course| Path::new(ROOT).join(course)) {
        let files = fs::read_dir(course.join("solutions")).expect("it is a folder").flatten();
        let mut solutions: Vec<_> = files.map(|entry| entry.path()).collect();
        solutions.sort();
        for solution in solutions {
            let each = (grade(&course, &solution, 1 + ANSWERS, 1 + ANSWERS)
                - grade(&course, &solution, 1, 1))
                / ANSWERS as f64;
            let mut compile = nvcc.command(&solution, "sm_90", &scratch.path().join("kernel.ptx"));
            let ratio = each / seconds(compile.arg(format!("-I{ROOT}/kernels")));
            println!(
                "{each:8.2} s {ratio:5.1}× {}",
                solution.file_stem().unwrap_or_default().display()
            );
        }
    }

    let course = Path::new(ROOT).join(BUILT_IN);
    let solution = course.join("solutions/01_first_kernel.cu");
    // With one answer for all, what is timed is reading the class and writing its grades.
    for (students, distinct, meaning) in
        [(20, usize::MAX, "each with an answer of their own"), (1000, 1, "all with one answer")]
    {
        let [before, large, after] =
            [1, 10, 1].map(|factor| grade(&course, &solution, factor * students, distinct));
        println!(
            "{:8.2}× the time for {} students as for {students}, {meaning}",
            2.0 * large / (before + after),
            10 * students
        );
    }
}
