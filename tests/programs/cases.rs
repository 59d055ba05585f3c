//! Programs that were written around the mistakes in public bug reports, and their corrections.

use serde_json::Value;

use crate::common::{BINARY, run, without_gpu};

fn check_cases(part: usize) {
    let cases: Vec<Value> = serde_json::from_str(include_str!("cases/cases.json")).unwrap();
    for case in cases.iter().skip(part).step_by(2) {
        let words: Vec<_> =
            crate::list(case, "command").iter().map(|word| word.as_str().unwrap()).collect();
        let folder = tempfile::tempdir().unwrap();
        let saved = folder.path().join("result.json");
        let mut command = without_gpu(BINARY);
        command.current_dir("tests/programs/cases").args(&words);
        let ran = if words[0] == "run" {
            run(command.arg("-o").arg(&saved), "")
        } else {
            run(&mut command, "--json")
        };
        let result = std::fs::read_to_string(&saved)
            .map_or_else(|_| ran.json(), |text| serde_json::from_str(&text).unwrap());

        let (findings, lines) = (
            crate::list(&result, "findings"),
            case["lines"].as_array().cloned().unwrap_or_default(),
        );
        let fits = |finding: &Value| lines.is_empty() || lines.contains(&finding["line"]);
        let text = |key: &str| case[key].as_str().unwrap_or("");
        assert!(
            crate::list(case, "exit").contains(&ran.status.into())
                && (case["finding"] == false || findings.iter().any(fits))
                && (ran.status != 0 || findings.is_empty())
                && ran.stdout.contains(text("prints")),
            "{case}\n{}\n{}",
            ran.stdout,
            ran.stderr
        );
        ran.says(text("says"));
    }
}

#[test]
#[ignore = "needs nvcc"]
fn the_even_cases_get_their_verdicts() {
    check_cases(0);
}

#[test]
#[ignore = "needs nvcc"]
fn the_odd_cases_get_their_verdicts() {
    check_cases(1);
}
