//! The source keeps to the layout in docs/architecture.md, whose table this test reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const ARCHITECTURE: &str = include_str!("../docs/architecture.md");
const LIBRARY_ROOT: &str = include_str!("../src/lib.rs");

/// The modules in the first column of the table, from the top.
fn layout() -> Vec<&'static str> {
    let section = ARCHITECTURE.split("\n## ").find(|text| text.starts_with("Layout")).unwrap();
    let cells = section.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

/// The same, by their own names.
fn modules() -> Vec<&'static str> {
    layout().into_iter().map(module_of).collect()
}

/// The code of each file under `src`, by its path there. Tests may import anything, and are left out.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut folders, mut sources) = (vec![root.clone()], BTreeMap::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
            if name.contains("tests") || ["lib.rs", "main.rs", "tool/mod.rs"].contains(&&name[..]) {
                continue;
            } else if path.is_dir() {
                folders.push(path);
            } else if name.ends_with(".rs") {
                sources.insert(name, without_comments(&fs::read_to_string(path).unwrap()));
            }
        }
    }
    sources
}

fn without_comments(code: &str) -> String {
    code.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn module_of(file: &str) -> &str {
    first_word(file.trim_start_matches("tool/"))
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The first segment of the path that `text` starts with, or of each path in `{a::b, c::{d, e}}`.
fn first_segments(text: &str) -> Vec<&str> {
    if !text.starts_with('{') {
        return vec![first_word(text)];
    }
    let (mut depth, mut segments) = (0, Vec::new());
    for (at, c) in text.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (depth, c) {
            (0, _) => break,
            (1, '{' | ',') => segments.push(first_word(&text[at + 1..])),
            _ => {}
        }
    }
    segments
}

/// The top-level module that a name at the crate's root is, or is re-exported from.
fn origin(name: &str) -> Option<&'static str> {
    let uses = LIBRARY_ROOT
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("use ")?.split_once("::"))
        .filter(|&(module, _)| module != "tool");
    let re_exported = uses.filter(|(_, names)| first_segments(names).contains(&name));
    re_exported.map(|(module, _)| module).chain(modules().into_iter().filter(|&m| m == name)).next()
}

/// The modules that `code` names and that stand above its own in the table.
fn upward_imports(file: &str, code: &str) -> BTreeSet<&'static str> {
    let code = code.replace("tool::", "");
    let depth = file.trim_start_matches("tool/").trim_end_matches("/mod.rs").split('/').count();
    let to_root = ["crate::".to_owned(), "super::".repeat(depth)];
    let paths = to_root.iter().flat_map(|prefix| code.split(prefix).skip(1));
    let above: Vec<_> = modules().into_iter().take_while(|&m| m != module_of(file)).collect();
    paths.flat_map(first_segments).filter_map(origin).filter(|m| above.contains(m)).collect()
}

#[test]
fn the_table_lists_every_module() {
    let sources = sources();
    fn path_of(file: &str) -> &str {
        &file[..file.find(module_of(file)).unwrap() + module_of(file).len()]
    }
    let listed: BTreeSet<_> = layout().into_iter().collect();
    assert_eq!(sources.keys().map(|file| path_of(file)).collect::<BTreeSet<_>>(), listed);
    assert!(fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap().count() <= 12);
}

#[test]
fn imports_point_down_the_table() {
    for (file, code) in sources() {
        let upward = upward_imports(&file, &code);
        assert!(
            upward.is_empty(),
            "src/{file} imports {upward:?}, which docs/architecture.md puts above it"
        );
    }
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for (file, code, above) in [
        ("sim/exec/mod.rs", "use crate::tool::lab::Session;", "lab"),
        ("sim/mod.rs", "use crate::{Error, Contender};", "workload"),
        (
            "types/card.rs",
            "use crate::{\n    types::{card, error},\n    tool::lab::Row,\n};",
            "lab",
        ),
        ("tool/nvcc/compile.rs", "fn f() { super::super::lab::serve() }", "lab"),
        ("tool/explain/mod.rs", "use crate::tool::{files, report};", "report"),
        ("verify/mod.rs", "use super::Workload;", "workload"),
    ] {
        assert_eq!(upward_imports(file, code), [above].into(), "{code}");
    }
    assert!(upward_imports("tool/lab/mod.rs", "use crate::{Kernel, sim::Memory};").is_empty());
}

#[test]
fn only_cli_parses_arguments_and_only_report_writes_json() {
    let public_enums = ["types/activation.rs", "types/precision.rs"];
    for (file, code) in sources() {
        let may_parse = module_of(&file) == "cli" || file.ends_with("/flags.rs");
        let derives = usize::from(public_enums.contains(&&file[..]));
        assert!(may_parse || code.matches("clap::").count() == derives, "src/{file} uses clap");
        assert!(module_of(&file) == "report" || !code.contains("json!"), "src/{file} uses json!");
    }
}
