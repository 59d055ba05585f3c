//! For instructors: checks that each starter fails as intended and each solution passes with a
//! margin.

use rayon::prelude::*;

use super::{Check, CheckFlags, Course, Exercise, Spent, check};
use crate::card::Card;
use crate::sim::FindingKind;
use crate::{Error, ErrorKind, Result};

/// Another nvcc or another correct solution changes the counts a little, so budgets need a margin.
const MARGIN: f64 = 1.2;

/// Returns each of the course's own exercises, with the problems found in it.
pub fn prove(course: &Course) -> Result<Vec<(String, Vec<String>)>> {
    let own: Vec<_> =
        course.exercises.iter().filter(|exercise| course.own_files(exercise).is_some()).collect();
    if own.is_empty() {
        return Err(Error::new(
            ErrorKind::Usage,
            "this course has no exercise with a starter of its own",
        ));
    }
    let one = |exercise: &Exercise| {
        Ok((
            exercise.name.clone(),
            problems(course, exercise).map_err(|error| error.during(&exercise.name))?,
        ))
    };
    own.into_par_iter().with_max_len(1).map(one).collect()
}

fn problems(course: &Course, exercise: &Exercise) -> Result<Vec<String>> {
    let Some((starter, Some(solution))) = course.own_files(exercise) else {
        return Ok(vec!["it has no solution".to_owned()]);
    };
    let (flags, demands) =
        (CheckFlags::from_text(exercise.flags_text())?, course.demands(exercise));
    let [starter, solution] =
        [starter, solution].map(|path| check(&path, &flags, Some(&demands), Card::H100));
    let (starter, solution) = (starter?, solution?);
    let spending =
        |checked: &Check| checked.spending.clone().map(|(_, spent)| spent).unwrap_or_default();

    let mut problems: Vec<_> = solution
        .failures
        .iter()
        .map(|failure| format!("the solution fails: {}", failure.finding))
        .collect();
    for Spent { name, spent, limit } in spending(&solution) {
        if spent <= limit && spent as f64 * MARGIN > limit as f64 {
            problems.push(format!(
                "the solution's {spent} {name} are too close to the budget of {limit}"
            ));
        }
    }
    match (starter.failures.first().map(|failure| &failure.finding), exercise.starter_fails) {
        (None, _) => problems.push("the starter passes".to_owned()),
        (Some(finding), Some(meant)) if finding.kind != meant => {
            problems.push(format!("the starter is meant to fail with {meant}, not {finding}"))
        }
        (Some(finding), _)
            if finding.kind == FindingKind::OverBudget
                && spending(&starter)
                    .iter()
                    .all(|&Spent { spent, limit, .. }| spent as f64 <= limit as f64 * MARGIN) =>
        {
            problems.push("the starter is too close to its budget".to_owned())
        }
        _ => {}
    }
    Ok(problems)
}
