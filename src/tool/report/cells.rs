//! The words for a row's result and for its choice of kernel, which several tables share.

use crate::device::Choice;
use crate::kernel::Split;
use crate::tool::lab::Row;

pub fn verdict(row: &Row) -> String {
    row.error.as_ref().map_or("correct".to_owned(), |error| error.kind().to_string())
}

pub fn choice(Choice { kernel, split }: &Choice) -> String {
    match *split {
        Split::NONE => kernel.clone(),
        Split::Slices(count) => format!("{kernel}, with split-K {count}"),
        Split::StreamK => format!("{kernel}, with Stream-K"),
    }
}
