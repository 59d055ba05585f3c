//! The comments at the top of a kernel's file that say how to build it. build.rs includes this file
//! too, so it imports nothing from the crate.
//!
//! ```text
//! // Variants: sm_75 f16, sm_80 f16, sm_80 bf16     the PTX to make, oldest architecture first
//! // Tile small: BLOCK_N=64 WARP_M=32               another build, for `auto` to choose from
//! // Tile deep for sm_80 f16: BLOCK_K=64            the same, in only some of the variants
//! // Tile for sm_90a tf32: STAGES=3                 a further type, with these settings and one tile
//! // Sweep: BLOCK_K=64 STAGES=3                     one that `gemmlab bench --sweep` tries
//! ```

const PRECISIONS: [&str; 7] = ["f32", "f16", "bf16", "tf32", "3xtf32", "f32-emulated", "f64"];

/// Each variant's architecture and type. `None` if the line is missing or is not understood.
pub fn variants(source: &str) -> Option<Vec<(&str, &str)>> {
    variants_in(lines_after(source, "// Variants:").next()?)
}

pub fn variants_in(list: &str) -> Option<Vec<(&str, &str)>> {
    let variants = list.split(',').map(|text| text.trim().split_once(' '));
    let known = |(arch, precision): &(&str, &str)| {
        number_of(arch).is_some() && PRECISIONS.contains(precision)
    };
    variants.map(|variant| variant.filter(known)).collect()
}

/// 90, for `sm_90` or `sm_90a`.
pub fn number_of(arch: &str) -> Option<u32> {
    arch.strip_prefix("sm_")?.trim_end_matches('a').parse().ok()
}

pub fn lines_after<'a>(source: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    source.lines().filter_map(move |line| Some(line.strip_prefix(start)?.trim()))
}

/// The flag that tells a kernel the type of A and B.
pub fn flag_for(precision: &str) -> String {
    format!("-DINPUT_{}", precision.to_uppercase().replace('-', "_"))
}

/// `source` with other numbers in its `constexpr int` and `#define` lines. `settings` is like `A=1 B=2`.
pub fn with_settings(source: &str, settings: &str) -> Result<String, String> {
    settings.split_whitespace().try_fold(source.to_owned(), |mut source, setting| {
        let (name, value) = setting
            .split_once('=')
            .filter(|(_, value)| value.parse::<u16>().is_ok())
            .ok_or_else(|| format!("`{setting}` is not a name, `=` and a number up to 65535"))?;
        let Some((_, digits)) = constants(&source).into_iter().find(|(known, _)| *known == name)
        else {
            let known: Vec<_> = constants(&source).into_iter().map(|(name, _)| name).collect();
            return Err(format!("it has no constant `{name}`, only {}", known.join(", ")));
        };
        source.replace_range(digits, value);
        Ok(source)
    })
}

/// The file's own constants that are plain numbers, each with the place of its digits.
fn constants(source: &str) -> Vec<(&str, std::ops::Range<usize>)> {
    let declarations =
        lines_after(source, "constexpr int ").flat_map(|line| line.split([',', ';']));
    declarations
        .filter_map(|declaration| declaration.split_once('='))
        .chain(lines_after(source, "#define ").filter_map(|line| line.split_once(' ')))
        .map(|(name, value)| (name.trim(), value.trim()))
        .filter(|(_, value)| value.parse::<u32>().is_ok())
        .map(|(name, value)| {
            let start = value.as_ptr().addr() - source.as_ptr().addr();
            (name, start..start + value.len())
        })
        .collect()
}
