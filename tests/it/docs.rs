//! The manual's examples.

use crate::support::{Project, Run, read, repository, sh};

#[test]
fn every_toml_example_is_a_valid_matrix_and_every_link_leads_somewhere() {
    let project = Project::bare().with_crate(&[]);
    sh(r#"ln -s "$1" tensor-core; mkdir include; cp demo.h include"#, [&repository("tensor-core")])
        .current_dir(&project.dir)
        .ok();
    let mut examples = 0;
    for page in sh(r#"ls "$1"/README.md "$1"/docs/*.md"#, [&repository("")]).ok().stdout.lines() {
        let text = read(page);
        for example in text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let core = if example.contains("[core]") { "" } else { "[core]\ncrate = '.'\n" };
            project.write("matrix.toml", format!("{core}{example}")).tool("list").ok();
            examples += 1;
        }
        for link in text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            assert!(std::path::Path::new(page).with_file_name(link).exists(), "{page}: {link}");
        }
    }
    assert!(examples >= 10);
}

#[test]
fn the_schema_and_the_manual_have_exactly_the_parsers_keys() {
    let (project, manual) = (Project::bare(), sh(r#"cat "$1"/*.md"#, [&repository("docs")]).ok().stdout);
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
            assert!(
                ["`", "\n", "[", "] "].iter().any(|before| manual.contains(&format!("{before}{key}"))),
                "{table}: {key}"
            );
        }
    }
}

#[test]
#[ignore = "needs jsonschema"]
fn the_schema_takes_real_files_and_refuses_a_wrong_one() {
    let project = Project::bare();
    project.write("schema.json", project.tool("schema").ok().stdout);
    let script = "import glob, json, sys, tomli
from jsonschema import Draft202012Validator as Validator
schema = json.load(open('schema.json')); Validator.check_schema(schema)
read = lambda path: tomli.load(open(path, 'rb'))
Validator(schema).validate(read(sys.argv[1] + 'matrix.toml'))
for path in glob.glob(sys.argv[1] + 'variants/*/*.toml'): Validator(schema).validate({'core': {}, 'variants': {'a': {'b': read(path)}}})
print(Validator(schema).is_valid({'core': {'headers': 'one.h'}}))";
    let mut python = std::process::Command::new(crate::support::clients::tool("jsonschema/bin/python"));
    assert_eq!(python.current_dir(&project.dir).args(["-c", script]).arg(repository("")).ok().stdout, "False\n");
}

#[test]
fn the_manual_names_every_command_and_flag() {
    let (project, manual) = (Project::bare(), read(repository("docs/commands.md")));
    let help = project.tool("--help").ok().stdout;
    let commands =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        assert!(manual.contains(&format!("`{command}")), "{command}");
        let help = project.tool(&format!("{command} --help")).ok().stdout;
        for flag in help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()) {
            assert!(manual.contains(&format!("--{flag}")), "{command} --{flag}");
        }
    }
}
