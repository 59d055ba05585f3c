//! Figures of a kernel's trace, as SVG. The page of `explain` shows them, and
//! scripts/check-book.py takes the book's from that page, by their `data-` attributes.

mod drawing;
mod lanes;
mod tiles;

pub use self::drawing::Label;
pub use self::lanes::{array, cost_in_words, lanes, place};
pub use self::tiles::tiles;

pub const STYLE: &str = include_str!("figure.css");
