//! Finds the files that an answer includes, although its author's system ignored the case of their
//! names, or Canvas has renamed them and dropped their folders.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use super::names::first_name;
use super::owned::Owned;
use super::tree::Content;
use crate::tool::course::sources::{Files, is_header, is_hidden};
use crate::tool::nvcc::is_own_header;

const MAX_INCLUDED: usize = 1000;

#[derive(Clone)]
pub struct Gathered {
    pub files: Files,
    /// The indices of the files that it includes, directly or not.
    pub included: Vec<usize>,
    /// The same, and the other headers beside and below it, which a macro may name.
    pub used: Vec<usize>,
    /// The common headers that it includes.
    pub borrowed: Vec<PathBuf>,
}

/// The files that an `#include` may mean.
pub struct Pool<'a> {
    pub files: &'a [Owned<'a>],
    by_first_name: HashMap<String, Vec<usize>>,
    headers: Vec<usize>,
    /// The file names that any of them includes, in lower case.
    spelled: BTreeSet<String>,
    /// Where to look next.
    common: Option<&'a Pool<'a>>,
}

/// The names in its lines of the form `#include "name"`.
fn includes_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).filter_map(|line| {
        let directive = line.trim_start().strip_prefix('#')?.trim_start();
        Some(directive.strip_prefix("include")?.trim_start().strip_prefix('"')?.split_once('"')?.0)
    })
}

fn file_name_in(include: &str) -> &str {
    include.rsplit(['/', '\\']).next().unwrap_or(include)
}

/// `None` if it leaves the folder at which the path of `includer` starts.
fn beside(includer: &Path, include: &str) -> Option<PathBuf> {
    let mut path = includer.parent()?.to_owned();
    for part in Path::new(include).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(path)
}

/// In an archive, a folder can have the name of a file.
fn can_be_made(place: &Path) -> bool {
    place.ancestors().skip(1).all(|folder| folder.extension().is_none())
}

fn bytes_of<'a>(file: &Owned<'a>) -> Result<&'a [u8], String> {
    match &file.entry.content {
        Content::Source(bytes) => Ok(bytes),
        _ => Err(file.entry.reason_if_unused().unwrap_or_default()),
    }
}

impl<'a> Pool<'a> {
    pub fn new(files: &'a [Owned<'a>], common: Option<&'a Self>) -> Self {
        let (by_first_name, headers, spelled) = Default::default();
        let mut pool = Self { files, by_first_name, headers, spelled, common };
        let is_includable = |own: &Owned<'_>| !own.entry.is_folder() && !is_hidden(&own.path);
        for (index, own) in files.iter().enumerate().filter(|(_, own)| is_includable(own)) {
            pool.by_first_name.entry(first_name(&own.name())).or_default().push(index);
            if let Some(text) = own.entry.content.text() {
                pool.spelled.extend(includes_in(&text).map(|own| file_name_in(own).to_lowercase()));
                pool.headers.extend(is_header(&own.path).then_some(index));
            }
        }
        pool
    }

    /// The file that `include` means in the file `includer`. The error says why that is unclear.
    fn resolve(&self, includer: &Path, include: &str) -> Result<Option<usize>, String> {
        let name = file_name_in(include).to_lowercase();
        let Some(all) = self.by_first_name.get(&first_name(&name)) else { return Ok(None) };
        let place = beside(includer, &include.replace('\\', "/")).unwrap_or_default();
        let lower = |path: &Path| path.to_string_lossy().to_lowercase();
        // A numbered name that is itself included is a file of its own, and not a copy.
        let fits = |own: &Owned<'_>| {
            let own = own.name().to_lowercase();
            own == name || first_name(&own) == name && !self.spelled.contains(&own)
        };
        let distance = |own: &Owned<'_>| {
            let is_elsewhere = own.path.parent().map(lower) != place.parent().map(lower);
            (own.path != place, is_elsewhere, own.name().to_lowercase() != name)
        };
        let mut found: Vec<_> = all.iter().map(|&index| (index, &self.files[index])).collect();
        found.retain(|(_, own)| fits(own) && (own.path == place || !is_own_header(include)));
        let Some(&(_, nearest)) = found.iter().min_by_key(|(_, own)| distance(own)) else {
            return Ok(None);
        };
        let latest = found.iter().filter(|(_, own)| own.path.parent() == nearest.path.parent());
        let latest = latest.filter_map(|(_, own)| own.sequence).max();
        found.retain(|(_, own)| own.sequence >= latest);
        found.sort_by_key(|(_, own)| distance(own));
        let (index, best) = found[0];
        let ties = found.iter().take_while(|(_, own)| distance(own) == distance(best));
        match ties.into_iter().find(|(_, own)| own.entry.content != best.entry.content) {
            Some((_, other)) => Err(format!(
                "its \"{include}\" may be {} or {}",
                best.entry.path.display(),
                other.entry.path.display()
            )),
            None => Ok(Some(index)),
        }
    }

    /// The error says why the answer at `source` cannot be graded.
    pub fn gather(&self, source: usize) -> Result<Gathered, String> {
        let answer = &self.files[source];
        let (mut included, mut borrowed) = (Vec::new(), Vec::new());
        // By their paths from the answer's folder. The answer's own is a placeholder.
        let start = PathBuf::from("\0");
        let (mut copies, mut places) = (BTreeMap::new(), BTreeMap::from([(start.clone(), answer)]));
        let (mut waiting, mut size) = (vec![(start.clone(), answer)], 0);
        while let Some((place, file)) = waiting.pop() {
            let mut bytes = bytes_of(file)?.to_vec();
            size += bytes.len() as u64;
            Files::check_size(size).map_err(|error| error.to_string())?;
            let text = file.entry.content.text().unwrap_or_default();
            let mut rewritten = text.to_string();
            for (count, include) in includes_in(&text).enumerate() {
                if count.max(places.len()) > MAX_INCLUDED {
                    return Err(format!("it includes more than {MAX_INCLUDED} files"));
                }
                let own = self.resolve(&file.path, include)?;
                let common = || self.common.map(|all| Ok((all.resolve(&file.path, include)?, all)));
                let found = match own {
                    Some(index) => &self.files[index],
                    None => match common().transpose().map_err(|why: String| why)? {
                        Some((Some(index), common)) => &common.files[index],
                        _ => continue,
                    },
                };
                bytes_of(found).map_err(|why| format!("it includes {include}, but {why}"))?;
                // Any other goes beside its includer, since a check cannot read above its folder.
                let is_as_spelled = !include.contains("..")
                    && beside(&file.path, include).is_some_and(|path| path == found.path);
                let target =
                    beside(&place, include).filter(|own| is_as_spelled && can_be_made(own));
                let target = target.unwrap_or_else(|| {
                    let name = file_name_in(include);
                    rewritten =
                        rewritten.replace(&format!("\"{include}\""), &format!("\"{name}\""));
                    place.with_file_name(name)
                });
                match places.insert(target.clone(), found) {
                    Some(other) if other.entry.content != found.entry.content => {
                        return Err(format!("it includes two files as {}", target.display()));
                    }
                    Some(_) => {}
                    None => {
                        waiting.push((target, found));
                        included.extend(own);
                        borrowed.extend(own.is_none().then(|| found.entry.path.clone()));
                    }
                }
            }
            if rewritten != text {
                bytes = rewritten.into_bytes();
            }
            copies.insert(place, bytes);
        }

        let (folder, mut used) = (answer.path.parent().unwrap_or("".as_ref()), included.clone());
        for &index in &self.headers {
            let header = &self.files[index];
            if let Ok(place) = header.path.strip_prefix(folder)
                && !copies.contains_key(place)
                && can_be_made(place)
            {
                let bytes = bytes_of(header)?;
                size += bytes.len() as u64;
                Files::check_size(size).map_err(|error| error.to_string())?;
                copies.insert(place.to_owned(), bytes.to_vec());
                used.push(index);
            }
        }
        let source = copies.remove(&start).expect("it was the first to be copied");
        let headers = copies.into_iter().map(|(place, bytes)| (place.display().to_string(), bytes));
        Ok(Gathered {
            files: Files { source, headers: headers.collect() },
            included,
            used,
            borrowed,
        })
    }
}
