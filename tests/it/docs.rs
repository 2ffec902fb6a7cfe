//! The manual's examples.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::support::clients::tool;
use crate::support::docs::code_blocks;
use crate::support::{Project, Run, fixture, read, repository, sh};

/// The pages of `docs/`.
fn manual_pages() -> Vec<PathBuf> {
    let files = fs_err::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The manual and the README.
fn pages() -> Vec<PathBuf> {
    [manual_pages(), vec![repository("README.md")]].concat()
}

/// Adds the keys of a TOML value, at any depth.
fn collect_keys(value: &toml::Value, keys: &mut BTreeSet<String>) {
    for (key, inner) in value.as_table().into_iter().flatten() {
        keys.insert(key.clone());
        collect_keys(inner, keys);
    }
}

/// The key that a code span names: `key`, `key = value`, `[table] key`, or a table as `[key]` or `[key.NAME]`.
fn key_of_span(span: &str) -> &str {
    let key = span.split(" = ").next().unwrap();
    match key.split_once("] ") {
        Some((_table, key)) => key,
        None if key.starts_with('[') => key[1..].split(['.', ']']).next().unwrap(),
        None => key,
    }
}

/// The keys that the manual names in a code span or sets in a TOML example. A word of its prose does not count.
fn documented_keys() -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for page in manual_pages() {
        let text = read(page);
        for example in code_blocks(&text, "toml") {
            collect_keys(&toml::Value::Table(example.parse().unwrap()), &mut keys);
        }
        for prose in text.split("```").step_by(2) {
            for span in prose.split('`').skip(1).step_by(2) {
                keys.insert(key_of_span(span).to_owned());
            }
        }
    }
    keys
}

#[test]
fn every_toml_example_is_a_valid_matrix_and_every_link_leads_somewhere() {
    let project = Project::bare().with_crate(&[]);
    sh(r#"ln -s "$1" tensor-core; mkdir include; cp demo.h include"#, [&repository("tensor-core")])
        .current_dir(&project.dir)
        .ok();
    project.write("whisper.cpp/CMakeLists.txt", "").write("python/demo/__init__.py", "");
    let mut examples = 0;
    for page in pages() {
        let text = read(&page);
        for example in code_blocks(&text, "toml") {
            let core = if example.contains("[core]") { "" } else { "core.crate = '.'\n" };
            // A frontend's matrix only names the core, so it has no version of its own.
            let is_frontend = core.is_empty() && !example.contains("crate =") && !example.contains("command =");
            let command = if is_frontend { "list --set-version 1.0.0" } else { "list" };
            project.write("matrix.toml", format!("{core}{example}")).tool(command).ok();
            examples += 1;
        }
        for link in text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            assert!(page.with_file_name(link).exists(), "{}: {link}", page.display());
        }
    }
    assert!(examples >= 10);
}

#[test]
fn the_schema_and_the_manual_have_exactly_the_parsers_keys() {
    let project = Project::bare();
    let documented = documented_keys();
    let schema = project.tool("schema").ok().json();
    let own = ["core", "sdk", "archive", "maven", "wheel", "image", "support", "ci", "sign"]
        .map(|it| (it, format!("/properties/{it}")));
    let others = [
        ("", ""),
        ("frontend.a", "/properties/frontend/additionalProperties"),
        ("publish.a", "/properties/publish/additionalProperties"),
        ("variants.backend.cpu", "/$defs/value"),
        ("support.cuda", "/$defs/axis"),
        ("support.cuda.'9.2'", "/$defs/record"),
    ];
    for (table, pointer) in own.into_iter().chain(others.map(|(table, pointer)| (table, pointer.to_owned()))) {
        let header = if table.is_empty() { String::new() } else { format!("[{table}]\n") };
        let ran = project.write("matrix.toml", format!("{header}qqqqqq = 'x'")).tool("list").fails(2);
        let mut known: Vec<&str> = ran.stderr.split("expected one of: ").nth(1).unwrap().trim().split(", ").collect();
        known.sort();
        assert_eq!(
            schema.pointer(&pointer).unwrap()["properties"].as_object().unwrap().keys().collect::<Vec<_>>(),
            known,
            "{table}"
        );
        for key in known {
            assert!(documented.contains(key), "the manual does not name `{key}` of [{table}]");
        }
    }
}

#[test]
#[ignore = "needs jsonschema"]
fn the_schema_takes_real_files_and_refuses_a_wrong_one() {
    let project = Project::bare();
    project.write("schema.json", project.tool("schema").ok().stdout);
    let script = fixture!("docs/validate_schema.py");
    let mut python = std::process::Command::new(tool("jsonschema/bin/python"));
    assert_eq!(python.current_dir(&project.dir).args(["-c", script]).arg(repository("")).ok().stdout, "False\n");
}

#[test]
fn the_manual_names_every_command_and_flag() {
    let project = Project::bare();
    let manual = read(repository("docs/commands.md"));
    let words: BTreeSet<&str> = manual.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
    for command in project.command_names() {
        assert!(manual.contains(&format!("`{command}")), "{command}");
        let help = project.tool(&format!("{command} --help")).ok().stdout;
        for flag in help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()) {
            assert!(words.contains(format!("--{flag}").as_str()), "{command} --{flag}");
        }
    }
}
