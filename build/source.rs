//! A kernel's file, the builds of it that it asks for, and the hash that guards their snapshot.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::{Result, nvcc, recipe};

const INNER_FOLDERS: [&str; 3] = ["support", "tuned", "linalg"];
pub const HEADERS: &str = "kernels/include";

/// One file, for one type of input and one size of tile.
pub struct Build {
    pub file: String,
    /// `multistage`, for `11_multistage.cu`, and `tuned_mma` for `tuned/mma.cu`.
    pub entry: String,
    /// Such as `tuned_mma_bf16_small`. The first type and the file's own tile go unsaid.
    pub name: String,
    pub tile: Option<String>,
    pub precision: String,
    /// With the tile's numbers in place.
    pub text: String,
    pub hash: String,
    /// Newest first.
    pub architectures: Vec<String>,
}

impl Build {
    pub fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let mut builds = Vec::new();
        let mut files = files_in(folder, ".cu")?;
        for inner in INNER_FOLDERS {
            let more = files_in(&folder.join(inner), ".cu")?;
            files.extend(more.iter().map(|file| format!("{inner}/{file}")));
        }
        for file in files {
            let more = Self::all_of(folder, &file);
            builds.extend(more.map_err(|error| format!("kernels/{file}: {error}"))?);
        }
        Ok(builds)
    }

    fn all_of(folder: &Path, file: &str) -> Result<Vec<Self>> {
        let (source, mut headers) = (read(&folder.join(file))?, BTreeMap::new());
        read_headers_of(&source, &mut headers)?;
        let stem = file.trim_start_matches("linalg/").trim_start_matches("support/");
        let stem = stem.trim_end_matches(".cu").replace('/', "_");
        let entry = stem.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_');

        let variants = recipe::variants(&source).ok_or(
            "it needs a line such as `// Variants: sm_70 f32`: the oldest architecture, then f32, f16, bf16, tf32, 3xtf32, f32-emulated or f64",
        )?;
        let mut tiles = vec![(None, variants.clone(), "")];
        for (head, settings) in
            recipe::lines_after(&source, "// Tile ").filter_map(|line| line.split_once(':'))
        {
            let (name, variants) = match head.split_once("for ") {
                Some((name, list)) => {
                    let some = recipe::variants_in(list)
                        .ok_or_else(|| format!("`{list}` is not a list of variants"))?;
                    (name.trim(), some)
                }
                None => (head, variants.clone()),
            };
            tiles.push(((!name.is_empty()).then_some(name), variants, settings));
        }
        let unnamed = tiles.iter().filter(|tile| tile.0.is_none()).flat_map(|tile| &tile.1);
        let mut precisions: Vec<_> = unnamed.map(|&(_, precision)| precision).collect();
        precisions.dedup();

        let mut builds = Vec::new();
        for (index, &precision) in precisions.iter().enumerate() {
            for &(tile, ref variants, settings) in &tiles {
                let mut architectures: Vec<_> = variants
                    .iter()
                    .filter(|variant| variant.1 == precision)
                    .map(|variant| variant.0.to_owned())
                    .collect();
                if architectures.is_empty() {
                    continue;
                }
                architectures.sort_by_key(|arch| std::cmp::Reverse(recipe::number_of(arch)));
                let text = recipe::with_settings(&source, settings)?;
                let hash = hash_of(&format!("{:?}", (nvcc::FLAGS, precision, &text, &headers)));
                let name: Vec<_> = [Some(entry), (index > 0).then_some(precision), tile]
                    .into_iter()
                    .flatten()
                    .collect();
                builds.push(Self {
                    file: file.to_owned(),
                    entry: entry.to_owned(),
                    name: name.join("_").replace('-', "_"),
                    tile: tile.map(str::to_owned),
                    precision: precision.to_owned(),
                    text,
                    hash,
                    architectures,
                });
            }
        }
        Ok(builds)
    }
}

pub fn hash_of(text: &str) -> String {
    Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The name and text of each file of one kind.
pub fn texts_in(folder: &Path, extension: &str) -> Result<Vec<(String, String)>> {
    let with_text = |file: String| read(&folder.join(&file)).map(|text| (file, text));
    files_in(folder, extension)?.into_iter().map(with_text).collect()
}

fn files_in(folder: &Path, extension: &str) -> Result<Vec<String>> {
    let mut files: Vec<_> = fs::read_dir(folder)?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .collect();
    // Editors leave hidden copies beside the file that is open.
    files.retain(|file| file.ends_with(extension) && !file.starts_with('.'));
    files.sort();
    Ok(files)
}

/// Line ends and byte-order marks are dropped, so that a checkout on Windows has the same hash.
fn read(path: &Path) -> Result<String> {
    let bytes =
        fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Adds those of our headers that `text` includes, directly or not.
fn read_headers_of(text: &str, headers: &mut BTreeMap<String, String>) -> Result<()> {
    let is_include = |line: &&str| line.trim_start().starts_with('#') && line.contains("include");
    for name in text.lines().filter(is_include).filter_map(|line| line.split('"').nth(1)) {
        let path = Path::new(HEADERS).join(name);
        if path.is_file() && !headers.contains_key(name) {
            let header = read(&path)?;
            headers.insert(name.to_owned(), header.clone());
            read_headers_of(&header, headers)?;
        }
    }
    Ok(())
}
