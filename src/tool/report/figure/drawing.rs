//! What every figure is drawn with: its frame, boxes, text and legend.

use std::fmt::Write;

use maud::{Markup, html};

/// Narrow enough that text stays legible when a phone scales a figure down.
pub const WIDTH: usize = 460;
/// How much larger a figure is shown where there is room.
const ZOOM: f64 = 1.3;

/// Which of a page's figures this is.
#[derive(Clone, Copy, Default)]
pub struct Label<'a> {
    /// 1 or 2, for the kernel.
    pub side: usize,
    /// Distinct among the figures of one kernel.
    pub number: usize,
    pub line: Option<u32>,
    pub load: Option<&'a str>,
    pub store: Option<&'a str>,
    pub warp: Option<usize>,
}

impl Label<'_> {
    /// Each figure has its own, because a browser does not paint with a pattern that is hidden.
    pub fn hatching(&self) -> String {
        format!("url(#h{}-{})", self.side, self.number)
    }
}

pub fn frame(kind: &str, label: Label<'_>, title: &str, height: usize, drawing: Markup) -> Markup {
    let zoomed = |length: usize| (ZOOM * length as f64).round();
    html! {
        svg.figure xmlns="http://www.w3.org/2000/svg" viewBox=(format!("0 0 {WIDTH} {height}"))
            width=(zoomed(WIDTH)) height=(zoomed(height)) role="img" aria-label=(title)
            data-figure=(kind) data-side=(label.side) data-line=[label.line] data-load=[label.load]
            data-store=[label.store] data-warp=[label.warp] {
            pattern #(format!("h{}-{}", label.side, label.number)) width="4" height="4"
                patternUnits="userSpaceOnUse" patternTransform="rotate(45)" {
                path.hatch d="M2 0v4" {}
            }
            rect.paper width=(WIDTH) height=(height) {}
            (drawing)
        }
    }
}

/// Rectangles as one path, which takes far less room than an element for each.
#[derive(Default)]
pub struct Boxes(pub String);

impl Boxes {
    pub fn add(&mut self, x: usize, y: usize, width: usize, height: usize) {
        write!(self.0, "M{x} {y}h{width}v{height}h-{width}z").expect("a string can grow");
    }

    pub fn one(x: usize, y: usize, width: usize, height: usize) -> Self {
        let mut boxes = Self::default();
        boxes.add(x, y, width, height);
        boxes
    }

    pub fn filled(&self, class: &str) -> Markup {
        html! { @if !self.0.is_empty() { path.(class) d=(self.0) {} } }
    }

    pub fn hatched(&self, label: Label<'_>) -> Markup {
        html! { @if !self.0.is_empty() { path d=(self.0) fill=(label.hatching()) {} } }
    }
}

pub fn text(x: usize, y: usize, words: impl maud::Render) -> Markup {
    html! { text x=(x) y=(y) { (words) } }
}

/// An entry of a legend, whose text has its baseline at `y`.
pub fn key(x: usize, y: usize, paint: impl Fn(&Boxes) -> Markup, meaning: &str) -> Markup {
    let swatch = Boxes::one(x, y - 11, 18, 13);
    html! { (paint(&swatch)) (swatch.filled("outline")) (text(x + 23, y, meaning)) }
}
