//! The table of times that `calibration/fit.rs` makes for `auto`: predicted for every tuned build,
//! and measured where a GPU's results are in `measurements/`.

use serde::{Deserialize, Serialize};

use crate::Shape;
use crate::kernel::Split;
use crate::types::{Card, Form};

pub const TABLE_HEADING: &str = "# Written by calibration/fit.rs. Do not edit.\n\
    # Compute capability, build, blocks on each SM, and their predicted ns: at k = 0, and for each k.\n\
    # 0 blocks stands for one, on a card that is otherwise idle. Measured times are in JSON.\n";
/// The row for a launch that only moves data, such as the one that adds up partial products.
pub const REDUCTION: &str = "reduction";

#[derive(Debug, Clone, Copy)]
pub struct Line {
    pub start_ns: f64,
    pub ns_per_unit: f64,
}

impl Line {
    pub fn at(self, units: f64) -> f64 {
        self.start_ns + units * self.ns_per_unit
    }
}

/// One timing of a tuned build on a GPU.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Measurement {
    pub kernel: String,
    pub split: Split,
    pub shape: Shape,
    pub form: Form,
    pub ms: f64,
}

impl Measurement {
    pub fn row_for(&self, card: &Card) -> String {
        let json = serde_json::to_string(self).expect("it has no map");
        format!("{} {json}\n", Card::like(card.sm).sm)
    }
}

/// The rows for one card, without their first column.
pub struct Table<'a>(Vec<&'a str>);

impl<'a> Table<'a> {
    pub fn of_card(sm: u32) -> Self {
        Self::read(include_str!("costs.txt"), sm)
    }

    pub fn read(text: &'a str, sm: u32) -> Self {
        let start = format!("{} ", Card::like(sm).sm);
        Self(text.lines().filter_map(|row| row.strip_prefix(&start)).collect())
    }

    /// In the order of their numbers of blocks.
    pub fn lines_of(&self, name: &str) -> Vec<Line> {
        let read = |row: &&str| {
            let numbers = row.strip_prefix(name)?.strip_prefix(' ')?;
            let mut numbers = numbers.split(' ').skip(1).map(|text| text.parse().ok());
            Some(Line { start_ns: numbers.next()??, ns_per_unit: numbers.next()?? })
        };
        self.0.iter().filter_map(read).collect()
    }

    pub fn measurements(&self) -> Vec<Measurement> {
        let rows = self.0.iter().filter(|row| row.starts_with('{'));
        rows.filter_map(|row| serde_json::from_str(row).ok()).collect()
    }
}
