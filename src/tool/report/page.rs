//! The parts that every page of HTML shares.

use maud::{Markup, PreEscaped, html};

/// The axis of a chart has this many divisions.
const DIVISIONS: u32 = 4;

pub fn head(title: &str) -> Markup {
    head_with_style(title, "")
}

/// `style` adds to the one that all pages have.
pub fn head_with_style(title: &str, style: &str) -> Markup {
    html! {
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { (title) }
            style { (PreEscaped(include_str!("page.css"))) (PreEscaped(style)) }
        }
    }
}

pub fn tag(kind: &str) -> Markup {
    html! { span.tag.(kind) { (kind) } }
}

pub struct Bar {
    pub label: String,
    pub value: f64,
    /// What is written after the bar, in columns.
    pub figures: Vec<String>,
    pub kind: &'static str,
}

/// Bars on one linear scale, which an axis marks in `unit`.
pub fn chart(bars: &[Bar], unit: &str) -> Markup {
    let least_step = bars.iter().map(|bar| bar.value).fold(1e-9, f64::max) / f64::from(DIVISIONS);
    let decade = 10_f64.powf(least_step.log10().floor());
    let steps = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.5].map(|round| round * decade);
    let step = steps.into_iter().find(|&step| step >= least_step).unwrap_or(10.0 * decade);
    let mark = |value: f64| match value {
        1e9.. => format!("{}G", (value / 1e9) as f32),
        1e6.. => format!("{}M", (value / 1e6) as f32),
        1e3.. => format!("{}k", (value / 1e3) as f32),
        _ => format!("{}", value as f32),
    };
    html! {
        .chart {
            .axis {
                span.label { (unit) }
                span.marks { @for index in 0..=DIVISIONS { span { (mark(step * f64::from(index))) } } }
                span {}
            }
            @for Bar { label, value, figures, kind } in bars {
                div.(kind) {
                    span.label { (label) }
                    span.track { @if *value > 0.0 {
                        span.bar style=(format!("width: {:.2}%", 100.0 * value / (step * f64::from(DIVISIONS)))) {}
                    } }
                    span.value { @for figure in figures { span { (figure) } } }
                }
            }
        }
    }
}

/// A slider from 0 to `count - 1`, which shows the parts of its panel that have that value.
pub fn slider(name: &str, count: usize) -> Markup {
    html! {
        label { (name) " " output { "0" } input type="range" name=(name) max=(count - 1) value="0" autocomplete="off"; }
    }
}
