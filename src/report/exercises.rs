//! The screens of `exercises`.

use serde_json::{Value, json};

use super::layout::{paragraph, table};
use crate::course::{Check, Exercise, Folder, Standing};

/// `next` is the first exercise that has yet to pass.
pub fn exercise(
    folder: &Folder,
    exercise: &Exercise,
    checked: &Check,
    next: Option<&Exercise>,
) -> String {
    let name = &exercise.name;
    let advice = match next {
        _ if !checked.failures.is_empty() => {
            format!("{name} does not pass yet. Run `gemmlab exercises hint {name}` for a hint.")
        }
        Some(next) => format!("{name} passed. Next is {}.", folder.file_of(next).display()),
        None => "Every exercise has passed.".to_owned(),
    };
    format!("{}\n{advice}\n", super::check(checked, None, None))
}

pub fn progress(folder: &Folder) -> String {
    let standings: Vec<_> = folder
        .course
        .exercises
        .iter()
        .map(|exercise| (exercise, folder.standing(exercise)))
        .collect();
    let rows = standings.iter().map(|(exercise, standing)| {
        let kind = exercise.kind.map_or(String::new(), |kind| kind.to_string());
        vec![
            exercise.name.clone(),
            kind,
            standing.to_string(),
            exercise.title.clone().unwrap_or_default(),
        ]
    });
    let passed = standings.iter().filter(|(_, standing)| *standing == Standing::Passed).count();
    let next = match standings.iter().find(|(_, standing)| *standing != Standing::Passed) {
        Some((exercise, _)) => format!(
            " Next, edit {} and run `gemmlab exercises check`.",
            folder.file_of(exercise).display()
        ),
        None => String::new(),
    };
    format!(
        "{}\n{passed} of {} passed.{next}\n",
        table(&["exercise", "kind", "status", ""], rows),
        standings.len()
    )
}

pub fn progress_json(folder: &Folder) -> Value {
    let one = |exercise: &Exercise| json!({ "name": exercise.name, "kind": exercise.kind, "title": exercise.title, "points": exercise.points(), "standing": folder.standing(exercise) });
    json!({ "folder": folder.path.to_string_lossy(), "exercises": folder.course.exercises.iter().map(one).collect::<Vec<_>>() })
}

pub fn hints(exercise: &str, hints: &[String], total: usize) -> String {
    if hints.is_empty() {
        return format!("{exercise} has no hints.\n");
    }
    (1..)
        .zip(hints)
        .map(|(number, hint)| {
            paragraph(&format!("Hint {number} of {total} for {exercise}: {hint}"))
        })
        .collect()
}

pub fn hints_json(exercise: &str, hints: &[String], total: usize) -> Value {
    json!({ "exercise": exercise, "hints": hints, "total": total })
}

pub fn proofs(proofs: &[(String, Vec<String>)]) -> String {
    let line = |(name, objections): &(String, Vec<String>)| match &objections[..] {
        [] => format!("{name}: the starter fails and the solution passes\n"),
        _ => objections.iter().map(|objection| format!("{name}: error: {objection}\n")).collect(),
    };
    proofs.iter().map(line).collect()
}

pub fn proofs_json(proofs: &[(String, Vec<String>)]) -> Value {
    let one = |(name, objections): &(String, Vec<String>)| json!({ "name": name, "objections": objections });
    json!({ "exercises": proofs.iter().map(one).collect::<Vec<_>>() })
}
