//! Fits the predictor's constants to the published timings, and measures its errors.
//!
//! `cargo run --release --example fit` rewrites the constants, `auto`'s table, and the tables and
//! plot of docs/explain.md. With `-- --check` it changes nothing, and fails if they are out of date.

mod data;
mod errors;
mod figures;
mod optimize;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use gemmlab::calibration::{Calibration, Spreads, measured_costs, tile_costs};

use self::errors::{cross_validate, ladder_pairs, spread};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The share of held-out timings beyond each end of the range.
const TAIL: f64 = 0.05;
/// A new card may differ in ways that none of the timed ones do.
const UNTIMED_TAIL: f64 = 0.01;
const TABLES_START: &str = "<!-- Written by calibration/fit.rs. -->\n";
const TABLES_END: &str = "<!-- End of what it writes. -->";

/// To three significant digits.
fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().expect("it was a number")
}

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let points = data::read(&root.join("calibration"))?;
    let by_repository = cross_validate(&points, |point| &point.timing.repository)?;
    let by_card = cross_validate(&points, |point| &point.timing.card)?;
    let from_ptx: Vec<_> = by_repository.iter().map(|row| row.without_machine_code()).collect();
    let cards_with = |tensor: bool| {
        let own = points.iter().filter(|point| point.counts.uses_tensor_cores() == tensor);
        own.map(|point| point.card.name.to_owned()).collect::<BTreeSet<_>>().into_iter().collect()
    };
    let calibration = Calibration {
        fitted: optimize::fit(&points.iter().collect::<Vec<_>>())?,
        tensor_cards: cards_with(true),
        other_cards: cards_with(false),
        spreads: Spreads {
            timed_card: spread(&by_repository, |_| true, TAIL),
            untimed_card: spread(&by_card, |_| true, UNTIMED_TAIL),
            without_machine_code: spread(&from_ptx, |_| true, TAIL),
        },
    };

    let constants = format!(
        "# Written by calibration/fit.rs. Do not edit.\n\n{}",
        toml::to_string(&calibration)?
    );
    let page = fs::read_to_string(root.join("docs/explain.md"))?;
    let (before, rest) =
        page.split_once(TABLES_START).ok_or("docs/explain.md has no place for the tables")?;
    let after =
        &rest[rest.find(TABLES_END).ok_or("the tables of docs/explain.md have no end")?..];
    let tables = figures::tables(&by_repository, &by_card);
    let outputs = [
        ("src/tool/explain/predict/fitted.toml", constants),
        (
            "src/auto/costs.txt",
            tile_costs(&calibration.fitted)? + &measured_costs(&root.join("measurements"))?,
        ),
        ("docs/explain.md", [before, TABLES_START, "\n", &tables, "\n", after].concat()),
        ("docs/predictions.svg", figures::plot(&by_repository)?),
    ];

    let only_checks = std::env::args().any(|word| word == "--check");
    for (file, text) in outputs {
        match fs::read_to_string(root.join(file)).is_ok_and(|old| old == text) {
            true => {}
            false if only_checks => return Err(format!("{file} is out of date").into()),
            false => fs::write(root.join(file), text)?,
        }
    }
    if !only_checks {
        println!("{tables}\nSteps that come out in the wrong order, as measured and predicted ms:");
        for pair in ladder_pairs(&by_repository).iter().filter(|[slow, fast]| slow.ms <= fast.ms) {
            let [slow, fast] = pair.map(|row| {
                format!("{} ({:.3}, {:.3})", row.point.timing.kernel, row.point.timing.ms, row.ms)
            });
            println!("{} on {}: {slow} and {fast}", pair[0].fold, pair[0].point.card.name);
        }
    }
    Ok(())
}
