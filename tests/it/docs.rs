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
