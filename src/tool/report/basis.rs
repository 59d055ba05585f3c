//! What a speed rests on, and how each kind is shown.

use super::layout::{chart, figure, rough};

/// A figure that rests on two kinds takes the label of the later one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Measured,
    Recorded,
    RecordedBeforeEdit,
    Predicted,
    Published,
}

impl Basis {
    pub fn name(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Recorded | Self::RecordedBeforeEdit => "recorded",
            Self::Predicted => "predicted",
            Self::Published => "published",
        }
    }

    /// What follows a figure in text.
    pub fn label(self) -> &'static str {
        if self == Self::RecordedBeforeEdit { "recorded before an edit" } else { self.name() }
    }

    /// With no more digits than such a figure has.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Measured | Self::Recorded | Self::RecordedBeforeEdit => figure(value),
            Self::Predicted => format!("~{}", rough(value)),
            Self::Published => rough(value),
        }
    }
}

/// Speeds in GFLOP/s. Only a measured bar is solid.
pub fn speed_chart(bars: &[(String, (Basis, f64))]) -> String {
    let bar = |&(ref label, (basis, gflops)): &(String, (Basis, f64))| {
        let shade = match basis {
            Basis::Measured => None,
            Basis::Recorded | Basis::RecordedBeforeEdit => Some("▓"),
            Basis::Predicted => Some("░"),
            Basis::Published => Some("▒"),
        };
        (label.clone(), gflops, shade, format!("{} GFLOP/s, {}", basis.show(gflops), basis.label()))
    };
    chart(&bars.iter().map(bar).collect::<Vec<_>>())
}
