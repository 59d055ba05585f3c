//! `gemmlab grade`, run again into the same folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::workspace::{Workspace, built_in};

const EXERCISE: &str = "02_past_the_edge";
const GRADE: &str = "grade class --course course.toml --roster roster.csv --column Lab";

fn export(grades: [&str; 2]) -> String {
    let [first, second] = grades;
    format!(
        "Student,ID,Section,Lab (7)\n    Points Possible,,,10\n\
        Student A,101,,{first}\nStudent B,102,,{second}\n"
    )
}

fn hand_in(home: &Workspace, student: &str, folder: &str) {
    home.write(&format!("class/{student}_9001_{EXERCISE}.cu"), built_in(folder, EXERCISE));
}

/// A class that has been graded once: the first student has 0, and the second 10.
fn graded() -> Workspace {
    let home = Workspace::new();
    home.write("course.toml", format!("format = 1\n[[exercise]]\nname = '{EXERCISE}'"));
    home.write("roster.csv", export(["", ""]));
    hand_in(&home, "a_101", "starters");
    hand_in(&home, "b_102", "solutions");
    home.run(GRADE).exits(0);
    home
}

fn mark_by_hand(home: &Workspace, marks: &[(&str, &str)]) {
    let table = |(name, keys): &_| {
        format!("[[mark]]\nstudent = '{name}'\nexercise = '{EXERCISE}'\n{keys}\n")
    };
    home.write(
        "grades/manual.toml",
        format!("format = 1\n{}", String::from_iter(marks.iter().map(table))),
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_manual_mark_lasts_as_long_as_the_answer_that_it_was_given_to() {
    let home = graded();
    mark_by_hand(&home, &[("a_101", "points = 7"), ("Student A", "comment = 'Close.'")]);
    home.run(GRADE).exits(0);
    assert_eq!(home.read("grades/gradebook.csv"), export(["7", "10"]));
    assert!(home.read("grades/students/a_101/feedback.txt").contains("writes: Close."));
    mark_by_hand(&home, &[("a_101", "points = 7"), ("Student A", "points = 6")]);
    home.run(GRADE).exits(2).says("have different points");

    // The second mark is new, but was written before its student's new answer was graded.
    mark_by_hand(&home, &[("a_101", "points = 7"), ("b_102", "points = 9")]);
    hand_in(&home, "a_101", "solutions");
    hand_in(&home, "b_102", "starters");
    home.run(GRADE).exits(0).says("To review: a_101").says("To review: b_102");
    assert!(!home.read("grades/gradebook.csv").contains("Student A"));
    mark_by_hand(&home, &[("b_102", "points = 9\ncomment = 'Still.'")]);
    home.run(GRADE).exits(0);
    assert_eq!(home.read("grades/gradebook.csv"), export(["10", "9"]));
}

#[test]
#[ignore = "needs nvcc"]
fn a_later_run_replaces_only_what_gemmlab_wrote_for_the_same_assignment() {
    let home = graded();
    let mode = |name| fs::metadata(home.path(name)).unwrap().permissions().mode() & 0o777;
    fs::set_permissions(home.path("grades/gradebook.csv"), fs::Permissions::from_mode(0o600))
        .unwrap();
    hand_in(&home, "a_101", "solutions");
    home.write("roster.csv", export(["0.00", "8.00"]));
    for _ in 0..2 {
        home.run(GRADE).exits(0).says("keeps `8.00`");
        assert!(home.read("grades/gradebook.csv").ends_with("\nStudent A,101,,10\n"));
    }
    assert_eq!(mode("grades/gradebook.csv"), 0o600);

    let before = home.read("grades/grades.json");
    home.write(&format!("section/c/{EXERCISE}.cu"), "");
    home.run("grade class --edition 1").exits(2).says("a course without the exercise");
    home.run(&format!("{GRADE}2")).exits(2).says("the assignment `Lab`");
    home.run("grade section --course course.toml").exits(2).says("other students");
    assert_eq!(home.read("grades/grades.json"), before);

    fs::remove_file(home.path(&format!("class/b_102_9001_{EXERCISE}.cu"))).unwrap();
    home.run(GRADE).exits(0);
    assert!(!home.path("grades/students/b_102").exists());
    assert!(home.read("grades/former-students/b_102/feedback.txt").contains("10 of 10"));
}

#[test]
fn the_first_releases_grades_are_recognised_as_another_assignments() {
    let home = Workspace::new();
    home.write("grades/finished/none", "")
        .write("grades/grades.json", include_str!("../formats/grades-1.json"));
    home.write(&format!("class/c/{EXERCISE}.cu"), "");
    home.run("grade class").exits(2).says("a course without the exercise `01_first_kernel`");
}

#[test]
#[ignore = "needs nvcc"]
fn a_stored_manual_mark_still_belongs_to_its_answer() {
    let (home, answer) = (Workspace::new(), include_str!("../formats/exercise-1.cu"));
    let mark = "format = 1\n[[mark]]\nstudent = 'c'\nexercise = '05_coalesce'\npoints = 4";
    home.write("grades/manual.toml", mark).write(
        "grades/finished/50c1190359ba2fce7cff406fb4ba3b8f.manual",
        "e7d0fcc2067bccdfe1c8f8c63d51e847",
    );
    for (source, total) in [(answer, 4.0), ("", 0.0)] {
        home.write("class/c/05_coalesce.cu", source);
        assert_eq!(home.run("grade class --json").exits(0).json()["students"][0]["total"], total);
    }
}
