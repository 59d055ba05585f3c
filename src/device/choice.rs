//! What `auto` chose for one product.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::kernel::Split;

const WITH_STREAM_K: &str = ", with Stream-K";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Choice {
    pub kernel: String,
    pub split: Split,
}

/// As format 1 of the JSON and CSV results has it.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.split {
            Split::NONE => f.write_str(&self.kernel),
            Split::Slices(splits) => write!(f, "{}, with k in {splits} slices", self.kernel),
            Split::StreamK => write!(f, "{}{WITH_STREAM_K}", self.kernel),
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
        let sliced = || {
            let (kernel, splits) = text.strip_suffix(" slices")?.split_once(", with k in ")?;
            Some((kernel, Split::Slices(splits.parse().ok()?)))
        };
        let streamed = text.strip_suffix(WITH_STREAM_K).map(|kernel| (kernel, Split::StreamK));
        let (kernel, split) = streamed.or_else(sliced).unwrap_or((&text, Split::NONE));
        Self { kernel: kernel.to_owned(), split }
    }
}

#[test]
fn a_choice_keeps_its_released_spelling() {
    for (split, text) in [
        (Split::NONE, r#""tuned_mma""#),
        (Split::Slices(16), r#""tuned_mma, with k in 16 slices""#),
        (Split::StreamK, r#""tuned_mma, with Stream-K""#),
    ] {
        let choice = Choice { kernel: "tuned_mma".to_owned(), split };
        assert_eq!(serde_json::to_string(&choice).unwrap(), text);
        assert_eq!(serde_json::from_str::<Choice>(text).unwrap(), choice);
    }
}
