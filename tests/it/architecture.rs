//! The rules of `docs/architecture.md` that the compiler does not enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::{read, repository};

/// A file of `src/`, without its comments and its unit tests.
struct SourceFile {
    /// Its path below `src/`, such as `plan/names.rs`.
    path: String,
    code: String,
}

impl SourceFile {
    fn top_module(&self) -> &str {
        self.path.split(['/', '.']).next().unwrap()
    }

    /// The names that follow `prefix` in a path: `b` for `prefix::b::c`, and `b` and `d` for `prefix::{b::c, d}`.
    fn names_after(&self, prefix: &str) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for rest in self.code.split(&format!("{prefix}::")).skip(1) {
            let items = match rest.strip_prefix('{') {
                Some(group) => group.split('}').next().unwrap().split(',').collect(),
                None => vec![rest],
            };
            for item in items {
                names.extend(item.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next());
            }
        }
        names.remove("");
        names
    }
}

fn source_files() -> Vec<SourceFile> {
    let root = repository("src");
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let text = read(&path);
            let without_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines: Vec<&str> = without_tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            let path = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
            files.push(SourceFile { path, code: lines.join("\n") });
        }
    }
    assert!(files.len() > 100);
    files
}

/// The modules in the order in which the table of `docs/architecture.md` lists them.
fn documented_order() -> Vec<String> {
    let page = read(repository("docs/architecture.md"));
    let rows = page.lines().skip_while(|line| !line.starts_with("| module")).take_while(|line| line.starts_with('|'));
    let first_cells = rows.map(|row| row.split('|').nth(1).unwrap());
    first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

#[test]
fn a_module_imports_only_from_those_listed_before_it() {
    let order = documented_order();
    let position = |module: &str| {
        let found = order.iter().position(|listed| listed == module);
        found.unwrap_or_else(|| panic!("docs/architecture.md does not list `{module}`"))
    };
    for file in source_files() {
        if ["lib", "main"].contains(&file.top_module()) {
            continue;
        }
        for imported in file.names_after("crate") {
            assert!(position(imported) <= position(file.top_module()), "{} imports `{imported}`", file.path);
        }
    }
}

#[test]
fn only_the_plan_reads_the_config_as_written() {
    // One hands the loaded config to the plan, and the other prints its schema.
    let exceptions = ["pipeline/project.rs", "cli/mod.rs"];
    for file in source_files() {
        if !["config", "plan"].contains(&file.top_module()) && !exceptions.contains(&file.path.as_str()) {
            assert!(!file.names_after("crate").contains("config"), "{} imports `config`", file.path);
        }
    }
}

#[test]
fn the_files_of_a_directory_do_not_import_each_other_in_a_circle() {
    let files = source_files();
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for file in &files {
        let path = Path::new(&file.path);
        let dir = path.parent().unwrap();
        let mut siblings = file.names_after("super");
        siblings.extend(file.names_after(&format!("crate::{}", dir.to_str().unwrap().replace('/', "::"))));
        let sibling_paths = siblings.iter().map(|name| dir.join(format!("{name}.rs")).to_str().unwrap().to_owned());
        imports.insert(file.path.clone(), sibling_paths.filter(|sibling| *sibling != file.path).collect());
    }
    // Files that import none of the remaining ones are taken away. Whatever is left at the end leads into a circle.
    while let Some(leaf) = imports.keys().find(|path| imports[*path].iter().all(|other| !imports.contains_key(other))) {
        imports.remove(&leaf.clone());
    }
    assert!(imports.is_empty(), "{:?}", imports.keys());
}

#[test]
fn help_is_rendered_in_one_place() {
    for file in source_files() {
        assert_eq!(
            file.code.contains("\\nhelp:") || file.code.contains("\"help:"),
            file.path == "sys/error.rs",
            "{}",
            file.path
        );
    }
}
