//! Who is who in a roster. The closest spelling wins, and a tie is never broken.

use std::collections::{BTreeSet, HashMap};

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::Roster;
use crate::tool::grade::submissions::{Lms, Owner};

/// The ways to compare two names, strictest first.
const SPELLINGS: [fn(&str) -> String; 4] =
    [literal, words, |text| words(text).replace(' ', ""), plain];

fn literal(text: &str) -> String {
    text.trim().nfkc().flat_map(char::to_lowercase).collect()
}

pub fn words(text: &str) -> String {
    let (text, is_gap) = (literal(text), |c: char| !c.is_alphanumeric() && !is_combining_mark(c));
    Vec::from_iter(text.split(is_gap).filter(|word| !word.is_empty())).join(" ")
}

/// Without case, accents, spaces or punctuation. No other script is romanised, since many Chinese
/// names, for one, would then be the same.
pub fn plain(text: &str) -> String {
    let mut plain = String::new();
    for c in words(text).nfd() {
        match c {
            ' ' | '\u{300}'..='\u{36f}' => {}
            // Such as ß, ł and ø.
            '\u{80}'..='\u{24f}' => plain.extend(deunicode::deunicode_char(c)),
            _ => plain.push(c),
        }
    }
    plain
}

/// The rows of a roster, by each key.
#[derive(Default)]
struct Rows(HashMap<String, BTreeSet<usize>>);

impl Rows {
    fn add(&mut self, key: String, row: usize) {
        self.0.entry(key).or_default().insert(row);
    }

    fn get(&self, key: &str) -> Vec<usize> {
        self.0.get(key).filter(|_| !key.is_empty()).into_iter().flatten().copied().collect()
    }
}

#[derive(Default)]
pub struct Directory {
    lms: Option<Lms>,
    /// For each of `SPELLINGS`, in the order of the roster's own words and then in any other.
    by_name: [[Rows; 2]; SPELLINGS.len()],
    by_id: Rows,
    by_group: Rows,
}

impl Directory {
    pub fn of(roster: &Roster) -> Self {
        let mut all = Self { lms: roster.lms, ..Self::default() };
        for (row, cells) in roster.people.iter().enumerate() {
            let name = roster.name(cells);
            // The surname may come first, and have any number of words.
            let gaps = name.match_indices([' ', ',', '\u{a0}', '\u{3000}']);
            let turned = gaps.map(|(at, _)| format!("{} {}", &name[at..], &name[..at]));
            // `Surname, Given` does not say in which order a folder's name has them.
            let turned = turned.map(|turned| (turned, !name.contains(',')));
            let own = roster.handles(cells).into_iter().map(|handle| (handle, false));
            for (alias, is_turned) in own.chain(turned).filter(|(own, _)| !own.contains('\u{fffd}'))
            {
                for (spell, rows) in SPELLINGS.iter().zip(&mut all.by_name) {
                    rows[usize::from(is_turned)].add(spell(&alias), row);
                }
            }
            all.by_id.add(roster.id(cells).to_owned(), row);
            all.by_group.add(plain(roster.group(cells)), row);
        }
        all
    }

    pub fn named(&self, name: &str) -> Vec<usize> {
        let by_spelling = |name: &str| {
            let mut found = SPELLINGS.iter().zip(&self.by_name).flat_map(|(spell, orders)| {
                let key = spell(name);
                orders.iter().map(move |rows| rows.get(&key))
            });
            found.find(|rows| !rows.is_empty())
        };
        let without_date = || {
            let name = words(name);
            let start = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ');
            let numbers = name[start.len()..].strip_prefix(' ')?;
            numbers.contains(' ').then(|| by_spelling(start))?
        };
        by_spelling(name).or_else(without_date).unwrap_or_default()
    }

    pub fn with_id(&self, id: &str) -> Vec<usize> {
        self.by_id.get(id)
    }

    /// The people that `owner` stands for, who are several only for a group. If that is unclear, the
    /// error has those that it may be.
    pub fn find(&self, Owner { person, account, .. }: &Owner) -> Result<Vec<usize>, Vec<usize>> {
        let group = self.by_group.get(&plain(person));
        let found = match account {
            // A group's number is not a participant's.
            Some((Lms::Moodle, _)) if !group.is_empty() => return Ok(group),
            Some((lms, id)) if Some(*lms) == self.lms => self.with_id(id),
            _ => self.named(person),
        };
        if found.len() == 1 { Ok(found) } else { Err(found) }
    }
}
