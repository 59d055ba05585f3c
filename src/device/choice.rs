//! What `auto` chose for one product.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Choice {
    pub kernel: String,
    /// The split-K factor, or 1.
    pub splits: u32,
}

/// As format 1 of the JSON and CSV results has it.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.splits {
            1 => f.write_str(&self.kernel),
            splits => write!(f, "{}, with k in {splits} slices", self.kernel),
        }
    }
}

impl From<Choice> for String {
    fn from(choice: Choice) -> Self {
        choice.to_string()
    }
}

impl From<String> for Choice {
    fn from(text: String) -> Self {
        let split = || {
            let (kernel, splits) = text.strip_suffix(" slices")?.split_once(", with k in ")?;
            Some(Self { kernel: kernel.to_owned(), splits: splits.parse().ok()? })
        };
        split().unwrap_or(Self { kernel: text, splits: 1 })
    }
}

#[test]
fn a_choice_keeps_its_released_spelling() {
    for (splits, text) in [(1, r#""tuned_mma""#), (16, r#""tuned_mma, with k in 16 slices""#)] {
        let choice = Choice { kernel: "tuned_mma".to_owned(), splits };
        assert_eq!(serde_json::to_string(&choice).unwrap(), text);
        assert_eq!(serde_json::from_str::<Choice>(text).unwrap(), choice);
    }
}
