//! Pipes, colour, shell completion and help.

use crate::support::{Project, Run, fixture, sh};

#[test]
fn a_closed_pipe_is_quiet_and_a_pipe_gets_no_colour() {
    let project = Project::bare();
    project.c_matrix("").tool("build").ok().never_says("\x1b");
    for arguments in ["list", "list --json", "schema", "completions bash", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(project.tool(arguments).stdout(writer).ok().stderr, "");
    }
}

#[test]
#[ignore = "needs python"]
fn no_color_turns_a_terminals_colour_off() {
    let project = Project::bare();
    let on_terminal = |no_color: &str| {
        let mut python =
            sh(r#"python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$1" list"#, [&project.tool("").get_program()]);
        python.current_dir(&project.dir).env("NO_COLOR", no_color).ok().says("there is no matrix.toml")
    };
    on_terminal("").says("\x1b[");
    on_terminal("1").never_says("\x1b");
}

#[test]
fn bash_completes_commands() {
    let project = Project::bare();
    project.write("completions", project.tool("completions bash").ok().stdout);
    assert_eq!(project.sh(fixture!("terminal/complete-p.sh")).ok().stdout, "package publish promote prune\n");
}

#[test]
fn the_help_of_each_command_has_an_example_of_it() {
    let project = Project::bare();
    for command in project.command_names() {
        let start = if command == "completions" { "source <(" } else { "" };
        project.tool(&format!("{command} --help")).ok().says(&format!("Example: {start}xtask-dist {command}"));
    }
}
