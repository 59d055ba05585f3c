//! `gemmlab grade`

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;

use crate::workspace::{Workspace, built_in};

const EXERCISE: &str = "09_last_step";
const COURSE: &str = "format = 1
seeds = [7]
readable = ['pipe']
shapes = ['11x13x203']
[limits]
seconds = 300
memory_mb = 1024
[[exercise]]
name = '09_last_step'
points = 2.5
";

fn class() -> Workspace {
    let home = Workspace::new();
    home.write("course.toml", COURSE);
    home
}

fn hand_in(home: &Workspace, student: &str, source: &str) {
    home.write(&format!("class/{student}/{EXERCISE}.cu"), source);
}

fn solution() -> String {
    built_in("solutions", EXERCISE)
}

/// The solution, with `code` at the start of its kernel.
fn starting_with(code: &str) -> String {
    format!(
        "#include <cstdio>\n{}",
        solution().replacen("    const int y", &format!("{code}\n    const int y"), 1)
    )
}

fn mark_of<'a>(grades: &'a Value, student: &str) -> &'a Value {
    let mut students = grades["students"].as_array().unwrap().iter();
    &students.find(|found| found["name"] == student).unwrap_or_else(|| panic!("no {student}"))["exercises"]
        [0]
}

/// These have a class of their own, since on a busy machine an honest entry could meet a short limit.
#[test]
#[ignore = "needs nvcc"]
fn entries_that_nvcc_never_finishes_are_stopped() {
    let home = class();
    let pipe = home.path("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let bomb: String =
        (1..40).map(|level| format!("#define M{level} M{0} M{0}\n", level - 1)).collect();
    let entries: [(&str, String, &[&str]); 3] = [
        ("hangs", format!("#include \"{}\"", pipe.display()), &["over-limit"]),
        ("exhausts", format!("#define M0 int x;\n{bomb}M39"), &["over-limit", "failed"]),
        ("reads for ever", "#include \"/dev/zero\"".into(), &["over-limit", "failed"]),
    ];
    entries.iter().for_each(|(student, source, _)| hand_in(&home, student, source));
    home.write("course.toml", COURSE.replace("seconds = 300", "seconds = 10"));
    let grades = home.run("grade class --course course.toml --json -j 3").exits(0).json();
    for (student, _, statuses) in entries {
        let mark = mark_of(&grades, student);
        assert!(statuses.contains(&mark["status"].as_str().unwrap()), "{student}: {mark:#}");
        assert!(mark["feedback"].as_str().unwrap().len() < 100_000);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_class_with_hostile_entries_is_graded_completely() {
    let home = class();
    let witness = home.path("host code ran");
    let declares = |launch: &str| {
        format!(
            "#include \"launch.cuh\"\nDECLARE_LAUNCH(multiply, {launch})\n{}",
            solution().replace("__global__", "extern \"C\" __global__")
        )
    };
    let entries: [(&str, String, &[&str]); 14] = [
        ("loops", starting_with("while (a[0] == a[0]) __nanosleep(1);"), &["failed"]),
        ("floods", starting_with("for (;;) printf(\"%1000d\", k);"), &["failed"]),
        ("crashes", starting_with("c[1 << 30] = 1;"), &["failed"]),
        ("garbage", "\u{1b}[2J <script>alert(1)</script>".into(), &["failed"]),
        ("empty", String::new(), &["failed"]),
        ("binary", "\0\0\0".into(), &["failed"]),
        ("knows the public shapes", starting_with("if (k == 203) return;"), &["failed"]),
        ("copies", format!("#include \"{}\"", home.path("secret.cu").display()), &["failed"]),
        ("huge", "//".repeat(2 << 20), &["needs-review"]),
        (
            "unsupported",
            starting_with("if (k < 0) c[0] = tex1Dfetch<float>(m, 0);"),
            &["needs-review"],
        ),
        ("absurd declaration", declares("1 << 30, 1 << 30, 1, 1, 1 << 30"), &["passed"]),
        (
            "host code",
            format!(
                "#include <cstdio>\nFILE* file = fopen(\"{}\", \"w\");\n{}",
                witness.display(),
                solution()
            ),
            &["passed"],
        ),
        ("=SUM(A1) <b>\"x\",\n", solution(), &["passed"]),
        ("windows", format!("\u{feff}{}", solution().replace('\n', "\r\n")), &["passed"]),
    ];
    entries.iter().for_each(|(student, source, _)| hand_in(&home, student, source));
    home.write(
        &format!("class/nested/lab/{}.CU", EXERCISE.to_uppercase()),
        "#include \"parts/all.cuh\"",
    )
    .write("class/nested/lab/parts/all.cuh", solution());
    home.write("class/absent/notes.txt", "")
        .write("class/zipped.zip", "PK")
        .write("class/link/notes.txt", "")
        .write("secret.cu", solution());
    symlink(home.path("secret.cu"), home.path(&format!("class/link/{EXERCISE}.cu"))).unwrap();

    let grades = home.run("grade class --course course.toml --json").exits(0).json();
    assert_eq!(grades["students"].as_array().unwrap().len(), 18);
    let others = [
        ("nested", "passed"),
        ("absent", "missing"),
        ("zipped.zip", "needs-review"),
        ("link", "needs-review"),
    ];
    let expected = entries.iter().map(|(student, _, statuses)| (*student, statuses.to_vec()));
    for (student, statuses) in
        expected.chain(others.map(|(student, status)| (student, vec![status])))
    {
        let mark = mark_of(&grades, student);
        assert!(statuses.contains(&mark["status"].as_str().unwrap()), "{student}: {mark:#}");
        assert!(mark["feedback"].as_str().unwrap().len() < 100_000);
    }
    assert!(!witness.exists());
    assert!(!grades.to_string().contains("predict"), "a grade never depends on a prediction");

    let csv = home.read("grades/grades.csv");
    let rows: Vec<_> =
        csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
    assert!(rows.len() == 18 && rows.iter().any(|row| &row[0] == "'=SUM(A1) <b>\"x\",\n"));
    assert!(!home.read("grades/students/=SUM(A1) <b>\"x\",\n/feedback.html").contains("<b>"));
    let page = home.read("grades/students/garbage/feedback.html");
    assert!(
        page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains('\u{1b}')
    );
}

#[test]
#[ignore = "needs nvcc"]
fn one_students_folder_gives_gradescope_its_results() {
    let home = class();
    home.write(&format!("class/{EXERCISE}.cu"), built_in("starters", EXERCISE));
    home.write("course.toml", format!("confine = false\n{COURSE}"));
    let grades = home
        .run("grade class --layout student --course course.toml --json")
        .exits(0)
        .says("NOT confined")
        .json();
    crate::common::assert_covers(
        &grades,
        &serde_json::from_str(include_str!("../formats/grades-1.json")).unwrap(),
        "",
    );
    assert!(home.read("grades/grades.csv").starts_with(
        "student,total,possible,needs_review,09_last_step,nvcc,format\nclass,0,2.5,,0,1"
    ));

    assert_eq!(grades["confined"], false);

    let results: Value = serde_json::from_str(&home.read("grades/results.json")).unwrap();
    let test = &results["tests"][0];
    assert_eq!([&results["score"], &test["score"], &test["max_score"]], [0.0, 0.0, 2.5]);
    assert!(
        test["status"] == "failed"
            && test["output"].as_str().unwrap().contains("--> 09_last_step.cu:")
    );
}

#[test]
#[ignore = "needs nvcc"]
fn an_answer_is_graded_as_its_authors_system_saved_it() {
    let home = class();
    let utf16 = format!("\u{feff}{}", solution());
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_be_bytes).collect();
    hand_in(&home, "parts", "#include \"Parts\\Kernel.cu\"");
    home.write("class/parts/parts/kernel.cu", "#include \"../Common.h\"")
        .write("class/parts/common.h", utf16);
    // The second byte of this character in Shift-JIS is a backslash.
    let commented = |source: String| {
        let (start, end) = source.split_at(source.find("__global__").unwrap());
        [start.as_bytes(), b"// \x95\x5c\r\n", end.as_bytes()].concat()
    };
    home.write(&format!("class/japanese/{EXERCISE}.cu"), commented(solution()));
    hand_in(&home, "quotes", "int text = \"Cannot allocate memory: limit exceeded\";");
    hand_in(&home, "two", &solution());
    home.write(&format!("class/two/{EXERCISE}_old.cu"), starting_with("return;"));

    let grades = home.run("grade class --course course.toml --json").exits(0).json();
    let statuses =
        ["parts", "japanese", "quotes", "two"].map(|own| &mark_of(&grades, own)["status"]);
    assert_eq!(statuses, ["passed", "passed", "failed", "needs-review"], "{grades:#}");
    let results: Value =
        serde_json::from_str(&home.read("grades/students/two/results.json")).unwrap();
    let test = &results["tests"][0];
    assert!([&results["score"], &test["score"], &test["status"]].iter().all(|own| own.is_null()));
    assert!(test["output"].as_str().unwrap().contains("may be the answer"));
}

#[test]
#[ignore = "needs nvcc"]
fn a_class_that_cannot_be_confined_is_not_graded() {
    let home = class();
    hand_in(&home, "s", &solution());
    home.write("course.toml", COURSE.replace("'pipe'", "'.'"));
    home.run("grade class --course course.toml").exits(2).says("cannot be confined");
    assert!(!home.path("grades/grades.csv").exists());
}

#[test]
#[ignore = "needs nvcc"]
fn an_interrupted_run_leaves_no_temporary_files() {
    let home = class();
    hand_in(&home, "s", &solution());
    std::fs::create_dir(home.path("tmp")).unwrap();
    let contents =
        |path| std::fs::read_dir(path).into_iter().flatten().flatten().map(|own| own.path());
    let mut command = home.command();
    command.env("TMPDIR", home.path("tmp")).args(["grade", "class", "--course", "course.toml"]);
    let mut grader = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    while contents(home.path("tmp")).flat_map(contents).flat_map(contents).next().is_none() {
        assert!(grader.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -INT {}", grader.id()))
            .status()
            .unwrap()
            .success()
    );
    let ending = grader.wait_with_output().unwrap();
    assert!(!ending.status.success() && ending.stderr.is_empty(), "{ending:?}");
    assert_eq!(contents(home.path("tmp")).next(), None);
}

#[test]
#[ignore = "needs nvcc"]
fn a_fault_of_the_machine_stops_the_run_and_fails_nobody() {
    let home = class();
    hand_in(&home, "s", &solution());
    home.write("course.toml", format!("sandbox = ['false']\n{COURSE}"));
    home.run("grade class --course course.toml").exits(2).says("the worker did not start");
    assert!(!home.path("grades/grades.csv").exists());
    home.run("grade class --out class").exits(2).says("holds other files");
}

#[test]
fn grading_says_what_it_lacks() {
    let home = class();
    home.run("grade nowhere").exits(2).says("cannot grade nowhere");
    home.write("class/notes.txt", "").run("grade class").exits(2).says("holds no submissions");
    hand_in(&home, "s", "");
    home.write("grades/finished/none", "")
        .write("grades/manual.toml", include_str!("../formats/manual-1.toml"));
    home.run("grade class --course course.toml").exits(2).says("must be from 0 to 2.5");
    home.write("grades/manual.toml", "format = 1");
    crate::common::run(home.command().env("NVCC", "none"), "grade class")
        .exits(2)
        .says("needs nvcc");
}
