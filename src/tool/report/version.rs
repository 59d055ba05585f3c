//! The version that saved files carry.

use serde::Serialize;

/// The version of every JSON object and CSV file. Fields may be added without changing it.
pub const FORMAT: u32 = 1;

pub fn to_json(data: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format: u32,
        gemmlab: &'static str,
        #[serde(flatten)]
        data: &'a T,
    }
    let versioned = Versioned { format: FORMAT, gemmlab: env!("CARGO_PKG_VERSION"), data };
    serde_json::to_string_pretty(&versioned).expect("reports are plain data") + "\n"
}
