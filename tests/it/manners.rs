//! Signals, other runs, full disks, terminals, and input that is damaged at random.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use crate::support::{C_CORE, Project, Run, Seeded, read, repository, sh, snapshot};

fn wait_for(project: &Project, file: &str) {
    assert!(
        (0..6000).any(|_| project.path(file).exists() || (std::thread::sleep(Duration::from_millis(10)), false).1),
        "{file}"
    );
}

#[test]
fn a_signal_stops_the_children_and_leaves_nothing_half_written() {
    // The grandchild ignores the polite signal.
    let hang = "['sh', '-c', \"(trap '' TERM; exec sleep 600) & echo $! > id.new; mv id.new id; wait\"]";
    for (name, number, matrix) in [
        ("INT", 2, format!("[frontend.slow]\ncommand = {hang}\nartifacts = []")),
        ("TERM", 15, format!("test-command = {hang}")),
    ] {
        let project = Project::bare();
        let temporary = project.write("tmp/.keep", "").path("tmp");
        let tool =
            project.c_matrix(matrix).tool("release").env("TMPDIR", &temporary).stderr(Stdio::piped()).spawn().unwrap();
        wait_for(&project, "id");
        sh(r#"kill -"$1" "$2""#, [&name, &tool.id().to_string()]).ok();
        let ended = tool.wait_with_output().unwrap();
        assert!(ended.status.signal() == Some(number) && ended.stderr.ends_with(b"error: interrupted\n"), "{ended:?}");
        let state = fs_err::read_to_string(format!("/proc/{}/stat", read(project.path("id")).trim()));
        assert!(state.is_err() || state.unwrap().contains(") Z "));
        project.sh("find dist tmp").ok().never_says(".aside").never_says("packages").never_says("manifest.json");
        assert_eq!(project.stage("cpu").join("evidence.json").exists(), name == "INT");
    }
}

#[test]
fn a_second_run_in_one_folder_waits_for_the_first() {
    let project = Project::bare();
    project
        .write(
            "build.sh",
            format!(
                "mkdir busy; while [ ! -e go ]; do sleep 0.05; done; rmdir busy\n{}",
                read(project.path("build.sh"))
            ),
        )
        .c_matrix("");
    let log = || fs_err::File::create(project.path("log")).unwrap().into_file();
    let mut first = project.tool("release -q").stdout(Stdio::null()).spawn().unwrap();
    wait_for(&project, "busy");
    let mut second = project.tool("release").stdout(Stdio::null()).stderr(log()).spawn().unwrap();
    while !read(project.path("log")).contains("Waiting for another run") {
        assert!(second.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    project.write("go", "");
    assert!(first.wait().unwrap().success() && second.wait().unwrap().success());
}

#[test]
#[ignore = "needs namespaces"]
fn a_disk_with_no_room_is_foreseen_by_doctor_and_is_a_clear_error() {
    let project = Project::bare();
    project.c_matrix("[publish.small]\nkind = 'dir'\npath = 'small'").write("small/.keep", "").tool("package").ok();
    let on_small_disk = |arguments: &str| {
        let script = format!(
            "unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size=8k none small; \"$0\" {arguments}; status=$?; find small; exit $status' \"$1\""
        );
        sh(&script, [&project.tool("").get_program()])
            .current_dir(&project.dir)
            .env("XTASK_DIST_CACHE", &project.cache)
            .fails(1)
    };
    on_small_disk("doctor --out small/dist").says("missing: the disk of").says("has 8.00 KiB free");
    for arguments in ["publish --to small", "release --out small/dist"] {
        on_small_disk(arguments)
            .says("the disk is full")
            .stdout
            .lines()
            .for_each(|line| assert!(!line.contains(".aside"), "{line}"));
    }
}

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
fn bash_completes_commands_and_each_help_has_an_example() {
    let project = Project::bare();
    project.write("completions", project.tool("completions bash").ok().stdout);
    let script = "set +u; . ./completions; COMP_WORDS=(xtask-dist p); COMP_CWORD=1; $(complete -p xtask-dist | sed 's/.*-F //; s/ .*//') xtask-dist p xtask-dist; echo \"${COMPREPLY[*]}\"";
    let commands = project.sh(script).ok().stdout;
    assert_eq!(commands, "package publish prune\n");
    for command in commands.split_whitespace() {
        project.tool(&format!("{command} --help")).ok().says(&format!("Example: xtask-dist {command}"));
    }
}

#[test]
fn a_matrix_that_is_damaged_at_random_is_read_or_refused() {
    let (project, matrix, mut random) = (Project::bare(), read(repository("matrix.toml")), Seeded(7));
    let more = "[variants.cuda.10.1]\narchs = [30, 7.5]\n[variants.backend.gpu]\nlabel = 'g-{cuda}'\nextends = ['cpu']\n[support.cuda.'9.2']\nremoval = 2020-01-31\n[wheel]\nvariant-name = '{name}-{variant}'\n[publish.a]\nkind = 'oci'\nurl = 'example.org/a'";
    let clean = format!("{C_CORE}{}{more}", &matrix[matrix.find("[matrix]").unwrap()..]);
    project.write("matrix.toml", &clean).tool("prune --now").ok();
    let words: Vec<&str> = clean.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let odd = [
        "",
        "é",
        "\u{0}",
        "{",
        "}",
        "*",
        "[",
        "''",
        "\"\"",
        "-1",
        "99999999999999999999",
        "4000000000",
        "1e999",
        ".",
        "\n",
        "gpu\"",
        "0",
    ];
    let mut read_count = 0;
    for _ in 0..300 {
        let mut damaged = words.clone();
        let [at, from] = [(); 2].map(|()| random.below(words.len() as u64) as usize);
        damaged[at] = if random.below(2) == 0 { words[from] } else { odd[random.below(odd.len() as u64) as usize] };
        let ran = project
            .write("matrix.toml", damaged.concat())
            .tool(["list", "prune --now", "report --markdown"][random.below(3) as usize])
            .ran();
        assert!(matches!(ran.code, Some(0 | 2)), "{}\n{}", damaged.concat(), ran.all());
        read_count += usize::from(ran.code == Some(0));
    }
    assert!(read_count > 20 && snapshot(project.path("dist")).is_empty());
    project.write("matrix.toml", vec![b'#'; 5 << 20]).tool("list").fails(2).says("larger than the limit of 4.00 MiB");
    project
        .write("matrix.toml", format!("{C_CORE}name = 'again'"))
        .tool("list")
        .fails(2)
        .says("duplicate key")
        .says("matrix.toml:11:");
}
