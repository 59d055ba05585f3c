//! Joins the PTX of files that were compiled separately (`-rdc`) into one text, which both the
//! simulator and ptxas can take. It relies on nvcc starting each declaration on a new line.

use std::collections::{BTreeMap, BTreeSet};

/// A variable, a prototype, a function or a section.
struct Item {
    name: String,
    text: String,
}

impl Item {
    fn linkage(&self) -> Option<&'static str> {
        [".visible", ".extern", ".weak", ".common"]
            .into_iter()
            .find(|own| self.text.starts_with(own))
    }

    fn is_prototype(&self) -> bool {
        self.text.split_whitespace().take(2).any(|word| word == ".func" || word == ".entry")
            && self.text.trim_end().ends_with(';')
    }

    fn is_definition(&self) -> bool {
        self.linkage() != Some(".extern") && !self.is_prototype()
    }
}

#[derive(Default)]
struct Unit<'a> {
    /// The lines that have `.version`, `.target` or `.file`.
    directives: Vec<&'a str>,
    items: Vec<Item>,
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_$%.".contains(c)
}

/// The first word that is no directive or number, and is not in a function's list of results.
fn name_in(text: &str) -> String {
    let mut depth = 0;
    let words = text.split_inclusive(|c| !is_in_word(c)).find_map(|piece| {
        let (word, was_outside) = (piece.trim_end_matches(|c| !is_in_word(c)), depth == 0);
        depth += i32::from(piece.ends_with('(')) - i32::from(piece.ends_with(')'));
        (was_outside && word.starts_with(|c: char| c != '.' && !c.is_ascii_digit())).then_some(word)
    });
    words.unwrap_or_default().to_owned()
}

fn split(ptx: &str) -> Unit<'_> {
    let (mut unit, mut text, mut depth) = (Unit::default(), String::new(), 0);
    for line in ptx.lines().map(str::trim) {
        if [".version", ".target", ".address_size", ".file"].iter().any(|own| line.starts_with(own))
        {
            unit.directives.push(line);
            continue;
        }
        let code = line.split("//").next().unwrap_or(line).trim_end();
        if !code.is_empty() {
            text.extend([code, "\n"]);
            depth += code.matches('{').count() as i64 - code.matches('}').count() as i64;
            if depth == 0 && code.ends_with([';', '}']) {
                unit.items.push(Item { name: name_in(&text), text: std::mem::take(&mut text) });
            }
        }
    }
    unit
}

/// Gives `private` names a suffix, and moves the numbers of source files past those of other units.
fn relocated(text: &str, private: &BTreeSet<&str>, suffix: &str, earlier_files: u32) -> String {
    let (mut result, mut previous) = (String::new(), "");
    for piece in text.split_inclusive(|c| !is_in_word(c)) {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        match word.parse::<u32>() {
            Ok(file) if [".loc", ".file", "inlined_at"].contains(&previous) => {
                result += &(earlier_files + file).to_string()
            }
            _ if private.contains(word) || word.starts_with("$L__info_string") => {
                result.extend([word, suffix])
            }
            _ => result += word,
        }
        result += &piece[word.len()..];
        previous = if word.is_empty() { previous } else { word };
    }
    result
}

pub fn link(texts: &[String]) -> String {
    let units: Vec<_> = texts.iter().map(|text| split(text)).collect();
    let mut owners = BTreeMap::<&str, BTreeSet<usize>>::new();
    for (number, unit) in units.iter().enumerate() {
        for item in &unit.items {
            owners.entry(&item.name).or_default().insert(number);
        }
    }

    let (mut items, mut files, mut strings) = (Vec::new(), Vec::new(), String::new());
    for (number, unit) in units.iter().enumerate() {
        let clashes = |item: &&Item| item.linkage().is_none() && owners[&item.name[..]].len() > 1;
        let private = unit.items.iter().filter(clashes).map(|item| &item.name[..]).collect();
        let (suffix, earlier_files) = (format!("${number}$"), files.len() as u32);
        for Item { text, .. } in &unit.items {
            let text = relocated(text, &private, &suffix, earlier_files);
            match text.strip_prefix(".section").map(str::trim_start) {
                None => items.push(Item { name: name_in(&text), text }),
                // Of the debug information, `.loc` refers only to this.
                Some(section) if section.starts_with(".debug_str") => strings += &text,
                Some(_) => {}
            }
        }
        let own = unit.directives.iter().filter(|line| line.starts_with(".file"));
        files.extend(own.map(|line| relocated(line, &BTreeSet::new(), "", earlier_files) + "\n"));
    }

    // A name keeps its first definition, and its first prototype.
    let mut definitions = BTreeMap::new();
    for item in items.iter().filter(|item| item.is_definition()) {
        definitions.entry(&item.name).or_insert(item);
    }
    let (mut declared, mut parts) = (BTreeSet::new(), [const { String::new() }; 3]);
    let [prototypes, variables, functions] = &mut parts;
    for item in items.iter().filter(|item| declared.insert((&item.name, item.is_prototype()))) {
        let definition = definitions.get(&item.name).unwrap_or(&item);
        if item.is_prototype() {
            let [own, wanted] = [item, definition].map(|item| item.linkage().unwrap_or(""));
            prototypes.extend([wanted, " ", &item.text[own.len()..]]);
        } else if definition.text.ends_with(";\n") {
            *variables += &definition.text;
        } else {
            *functions += &definition.text;
        }
    }

    let newest = |directive: &str| {
        let lines = units.iter().flat_map(|unit| &unit.directives);
        let values = lines.filter_map(|line| line.strip_prefix(directive)?.split(',').next());
        values.max_by_key(|value| (value.trim_end_matches('a').len(), *value)).unwrap_or_default()
    };
    let (version, target) = (newest(".version"), newest(".target"));
    format!(
        ".version{version}\n.target{target}\n.address_size 64\n{}{}{strings}",
        parts.concat(),
        files.concat()
    )
}

#[test]
fn private_names_stay_apart_and_shared_ones_are_defined_once() {
    let unit = |file: &str, rest: &str| {
        format!(
            ".version 8.2\n.target sm_80\n.address_size 64\n.global .b8 $str[1] = {{7}};\n{rest}\n\
             .weak .func twice()\n{{ // a brace }} in a comment\n.loc 1 4 0\nret;\n}}\n.file 1 \"{file}\"\n"
        )
    };
    let linked = link(&[
        unit(
            "a.cu",
            ".extern .func (.param .b32 r) f\n(\n)\n;\n.extern .global .u32 g;\n.visible .entry k()\n{\nret;\n}",
        ),
        unit(
            "b.cu",
            ".visible .global .u32 g = 3;\n.visible .func (.param .b32 r) f()\n{\n.loc 1 9 0\nmov.u64 %rd1, $str;\n}",
        ),
    ]);
    for (text, count) in [
        ("twice()", 1),
        (".u32 g", 1),
        (".u32 g = 3", 1),
        (".extern", 0),
        ("$str$0$", 1),
        ("$str$1$", 2),
        (".loc 2 9 0", 1),
        (".file 2 \"b.cu\"", 1),
    ] {
        assert_eq!(linked.matches(text).count(), count, "{text} in\n{linked}");
    }
    assert_eq!(Vec::from_iter(crate::sim::Module::parse(&linked).unwrap().kernel_names()), ["k"]);
}
