//! The support policy, `prune` and `report`.

use serde_json::{Value, json};

use crate::support::clients::{Site, file_url, java, skopeo};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{C_CORE, Project, Run, read, repository, strings};

const OLD: &str = "[matrix]\nbackend = ['gpu']\ncuda = ['9.0', '9.2', '10.0', '10.1']\n";

fn with(matrix: &str) -> Project {
    let project = Project::bare();
    project.write("matrix.toml", format!("{C_CORE}{matrix}"));
    project
}

fn in_state(project: &Project, day: &str, state: &str) -> String {
    let versions = project.tool(&format!("support --json --as-of {day}")).ok().json()["versions"].clone();
    strings(&versions.as_array().unwrap().iter().filter(|it| it["state"] == state).cloned().collect(), "version")
        .join(" ")
}

#[test]
fn a_version_is_due_when_no_rule_that_is_set_keeps_it() {
    let policies = [
        ("", ""),
        ("transition-months = 12", "9.0"),
        ("majors = 2\nlatest-minor = true", "9.0 10.0"),
        ("majors = 1", "9.0 9.2"),
        ("majors = 0", "9.0 9.2 10.0"),
        ("latest-minor = true", "9.0 10.0"),
        ("majors = 1\ntransition-months = 12", "9.0"),
        ("majors = 1\n[support.cuda]\nmajors = 2", ""),
        ("[support.cudnn]\nmajors = 1", ""),
    ];
    for (policy, due) in policies {
        assert_eq!(in_state(&with(&format!("{OLD}[support]\n{policy}")), "2019-06-19", "due"), due, "{policy}");
    }
}

#[test]
fn a_month_counts_from_its_first_day_and_check_fails_from_then_on() {
    // 9.2 came out in May 2018.
    let project = with(&format!("{OLD}[support]\ntransition-months = 12"));
    project.tool("support --check --as-of 2019-04-30").ok().says("it is kept until 2019-05-01");
    project.tool("support --check --as-of 2019-05-01").fails(1).says("overdue: CUDA 9.0");
    let by_major = with(&format!("{OLD}[support]\nmajors = 1\nlatest-minor = true")).tool("support --json").ok().json();
    assert_eq!([0, 1, 2].map(|at| by_major["versions"][at]["due"].clone()), ["2018-05-01", "2018-09-01", "2019-02-01"]);
    project.tool("support --as-of 19.6.2019").fails(2).says("is no date");
}

#[test]
fn mistakes_in_the_policy_and_its_records_point_at_their_line() {
    let cases = [
        ("[support]\nmajor = 1", 15, "did you mean `majors`?"),
        ("[support.cuda]\nnotice_months = 1", 15, "did you mean `notice-months`?"),
        ("[support]\nmajors = -1", 15, "no whole number"),
        (
            "[support.cuda.'9.2']\ndropped = 2019-01-01\nlast-release = '1.0.0'",
            14,
            "CUDA 9.2 is dropped, and [matrix] lists it",
        ),
        ("[support.cuda.'9.3']\nremoval = 2019-01-01", 14, "unknown cuda `9.3`"),
    ];
    for (table, line, message) in cases {
        with(&format!("{OLD}{table}")).tool("support").fails(2).says(&format!("matrix.toml:{line}:")).says(message);
    }
}

#[test]
fn the_plan_for_the_repositorys_matrix_shows_its_cost_and_changes_nothing() {
    let project = Project::bare();
    let matrix = read(repository("matrix.toml"));
    project
        .write("matrix.toml", format!("{C_CORE}{}", &matrix[matrix.find("[matrix]").unwrap()..]))
        .write("matrix.lock", read(repository("matrix.lock")));
    let before = crate::support::snapshot(&project.dir);
    let plan = project.tool("prune --now --json --as-of 2026-01-01").ok().json();
    assert_eq!(strings(&plan["steps"], "version"), ["9.2", "10.0", "10.1", "7", "gpu-mkl"]);
    let cost = &plan["cost"];
    assert_eq!(
        strings(&cost["variants"], "name").join(" "),
        "gpu-cu92 gpu-cu100 gpu-cu101 gpu-cu92-mkl gpu-cu100-mkl gpu-cu101-mkl"
    );
    assert_eq!(
        (strings(&cost["lost_gpus"], "capability").join(" "), &cost["architectures"]),
        ("3.0 3.5 3.7".into(), &json!(["3.0", "3.5"]))
    );
    assert_eq!(
        (strings(&cost["lost_drivers"], "from"), strings(&cost["lost_drivers"], "below")),
        (vec!["396.26".into(), "410.48".into()], vec!["525.60.13".into(); 2])
    );
    // Three toolkits and their builds of cuDNN, as the channel lists them.
    assert_eq!(
        cost["sdk_bytes"],
        251_608_538_u64 + 277_947_486 + 350_801_322 + 202_099_603 + 237_186_579 + 262_886_937
    );
    project
        .tool("prune --as-of 2026-01-01")
        .ok()
        .says("CUDA 9.2, CUDA 10.0 and CUDA 10.1 are deprecated, and will be removed on 2026-07-01.");
    assert_eq!(crate::support::snapshot(&project.dir), before);

    let newer = project.tool("prune --cuda 12.9 --now").ok().says("Move from gpu-cu129 to gpu-cu130.");
    newer.says("Maxwell (5.0, 5.2), Pascal (6.0, 6.1), Volta (7.0) GPUs cannot run that, and now get gpu-cu101-mkl.");
    project.tool("prune --now --last-release 9.0.0").fails(2).says("later than the core's version");

    project.tool("prune --now --apply --offline").ok();
    assert_eq!(
        strings(&project.tool("list --json").ok().json()["variants"], "name").join(" "),
        "cpu mkl mkl-dynamic gpu-cu129 gpu-cu130"
    );
    project.tool("sdk lock --locked --offline").ok();
    assert!(!read(project.path("matrix.lock")).contains("cudatoolkit"));
}

#[test]
fn an_edit_keeps_comments_and_layout() {
    let lists = [
        ("[9, 10.0, 10.1] # ours", "[10.0, 10.1] # ours"),
        ("[10.0, 10.1, 'v9.2']", "[10.0, 10.1]"),
        ("[ 10.0 , 9.2 , 10.1, 9 ]", "[ 10.0 , 10.1 ]"),
        ("[\n  9.2,\n  # Turing\n  10.0,  # for [now]\n  10.1,\n]", "[\n  # Turing\n  10.0,  # for [now]\n  10.1,\n]"),
        ("[\n  10.0,\n  9.2, # the lab's\n  10.1\n]", "[\n  10.0,\n  # the lab's\n  10.1\n]"),
    ];
    for (before, after) in lists {
        let text = |list: &str| {
            format!(
                "{C_CORE}\n# Toolkits\n[matrix]\nbackend   = ['gpu']\ncuda      = {list}\n\n[wheel]\nvariants = ['cu92', 'cu101']  # small\n"
            )
        };
        let project = Project::bare();
        project.write("matrix.toml", text(before)).tool("prune --cuda 9.2 --now --apply").ok();
        let edited = read(project.path("matrix.toml"));
        assert!(edited.starts_with(&format!("{}\n[support.cuda.\"9.2\"]\ndropped = ", text(after))), "{edited}");
        project.tool("list").ok();
    }
}

#[test]
fn an_edit_keeps_the_encoding_and_finds_a_record_however_it_is_written() {
    let records = [
        "[support.cuda.9.2]\nremoval = 2019-01-01",
        "[support]\ncuda = { '9' = { removal = '2019-01' } }",
        "[support]\ncuda.'9.2'.removal = 2019-01-01",
    ];
    for record in records {
        let project = Project::bare();
        let text = format!("\u{feff}{C_CORE}[matrix]\nbackend = ['gpu']\ncuda = [9.2, 10.1]\nsm = [70]\n{record}\n")
            .replace('\n', "\r\n");
        project
            .write("matrix.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
            .tool("prune --apply")
            .ok();
        assert_eq!(in_state(&project, "2020-01-01", "dropped"), "9.2");
        let edited = project.sh("head -c 2 matrix.toml | od -An -tx1; iconv -f utf-16 matrix.toml").ok().stdout;
        assert!(
            edited.starts_with(" ff fe\n[core]\r\n")
                && edited.matches('\n').count() == edited.matches("\r\n").count() + 1,
            "{edited}"
        );
    }
}

#[test]
fn the_newest_version_is_always_kept() {
    let project = with(&format!("{OLD}cudnn = [7]"));
    project.tool("prune --cuda 10.1 --now --apply").fails(2).says("the newest is always kept");
    project.tool("prune --cudnn 7").fails(2).says("the newest is always kept");
    project.tool("prune --cuda 12.9").fails(2).says("it lists: 9.0, 9.2, 10.0, 10.1");
}

/// `gpu-cu101` on the stand-in toolkit, and after it CUDA 12.9, which is never built.
fn aging(project: Project) -> Project {
    let project = project.with_toolkit();
    let matrix = GPU_MATRIX.replace("[\"10.1\"]", "[\"10.1\", \"12.9\"]").replace("[\"7\"]", "[\"7\", \"9\"]");
    let newer =
        "[variants.cuda.'12.9']\npackages = []\nglibc = '2.17'\n[variants.cudnn.9]\npackages = []\nglibc = '2.17'";
    project.c_matrix(format!(
        "device-test-command = ['true']\n{matrix}{newer}\n[support.cuda]\nmajors = 1\nnotice-months = 6"
    ));
    project
}

#[test]
fn a_tested_version_is_not_dropped_for_one_that_never_passed() {
    let project = aging(Project::bare());
    let evidence = || strings(&project.tool("support --json").ok().json()["versions"], "evidence").join(" ");
    project.tool("test --variant cu101").ok();
    assert_eq!(evidence(), "built not-built built not-built");
    project.tool("test --variant cu101").env("LD_LIBRARY_PATH", project.driver("418.39", &[75])).ok();
    assert_eq!(evidence(), "tested not-built tested not-built");
    let before = read(project.path("matrix.toml"));
    project.tool("prune --now --apply").fails(1).says("no version that would remain has");
    assert_eq!(read(project.path("matrix.toml")), before);
    project.tool("prune --now --apply --force").ok();
}

#[test]
#[ignore = "needs network, pip, jdk, skopeo"]
fn a_version_goes_from_supported_to_dropped_and_users_are_told_at_each_step() {
    let project = aging(Project::pinned());
    let driver = project.driver("418.39", &[75]);
    let loaders = |version: &str, variants: &[&str], named: &str| {
        project.tool(&format!("release --set-version {version} --variant {}", variants.join(","))).ok();
        let site = Site::install(
            &file_url(&project.path("dist/repo/simple")),
            &[&format!("demo-native[{}]", variants.join(","))],
        );
        let jars: Vec<_> = [""].iter().chain(variants).map(|variant| project.artifact("jar", variant)).collect();
        let (mut python, mut java) = (site.python(), java(&project.dir, &jars));
        python.args(["-c", "import demo_native as it; it.load(); it.load(); print(it.variant())"]);
        java.arg("local.demo.NativeLoader");
        [python, java].map(|mut it| {
            it.env("LD_LIBRARY_PATH", &driver)
                .env("CUDA_PATH", project.path("toolkit"))
                .env("DEMO_VARIANT", named)
                .ran()
        })
    };
    project.edit("matrix.toml", "majors = 1", "transition-months = 12");
    assert_eq!([in_state(&project, "2026-04-30", "due"), in_state(&project, "2026-05-01", "due")], ["", "10.1"]);
    assert!(loaders("1.0.0", &["cpu", "gpu-cu101"], "").iter().all(|ran| ran.all() == "gpu-cu101\n"));

    project.tool("prune --apply --as-of 2026-08-31").ok();
    let notice = "is deprecated: CUDA 10.1 will be removed on 2027-02-28, and its successor is gpu-cu129";
    for ran in loaders("1.1.0", &["cpu", "gpu-cu101"], "") {
        assert_eq!((ran.stdout.as_str(), ran.stderr.matches(notice).count()), ("gpu-cu101\n", 1), "{}", ran.stderr);
    }
    project.sh("cat dist/repo/simple/demo-native-gpu-cu101/*1.1.0*.metadata").ok().says(notice).says("7 - Inactive");
    let manifest = "import java.util.jar.*; class M { public static void main(String[] it) throws Exception { System.out.print(new JarFile(it[0]).getManifest().getMainAttributes().getValue(\"Native-Deprecated\")); } }";
    java(&project.write("M.java", manifest).dir, &[])
        .arg("M.java")
        .arg(project.artifact("jar", "gpu-cu101"))
        .ok()
        .says(notice);
    skopeo()
        .args(["inspect", &format!("oci:{}:1.1.0-gpu-cu101", project.path("dist/repo/oci").display())])
        .ok()
        .says(notice);
    project.tool("support --check --as-of 2027-02-27").ok();
    project.tool("prune --apply --as-of 2027-02-27").ok().says("nothing to prune");
    project.tool("support --check --as-of 2027-02-28").fails(1);

    let published = crate::support::snapshot(project.path("dist/repo"));
    project.tool("prune --apply --as-of 2027-02-28 --set-version 2.0.0 --last-release 1.1.0").ok();
    assert_eq!(
        (in_state(&project, "2027-02-28", "dropped").as_str(), crate::support::snapshot(project.path("dist/repo"))),
        ("10.1 7", published)
    );
    let last = "was dropped, and the last release that has it is 1.1.0";
    project.tool("build --variant cu101").fails(2).says(last);
    project.tool("select --driver 418.39 --gpu 7.5").ok().says(&format!("gpu-cu101 fits this host, but {last}"));
    project.tool("select --driver 580.65.06 --gpu 7.5").ok().never_says(last);
    for ran in loaders("2.0.0", &["cpu"], "") {
        assert_eq!(ran.says(&format!("gpu-cu101 fits this host, but {last}")).stdout, "cpu\n");
    }
    for ran in loaders("2.0.0", &["cpu"], "gpu-cu101") {
        ran.exits(1).says(last);
    }
}

#[test]
fn the_report_is_one_page_with_states_sizes_and_gpus() {
    let project = aging(Project::bare());
    project
        .edit("matrix.toml", "name =", "description = '<script>a | b</script>'\nname =")
        .tool("package --variant cpu,cu101")
        .ok();
    let values: Value = project.tool("report --json --as-of 2026-01-01").ok().json();
    assert_eq!(values["grid"]["rows"][1]["cells"][1][0]["state"], "built");
    let page = read(project.path("dist/report.html"));
    assert!(
        page.contains("&lt;script&gt;a | b")
            && !page.contains("<script")
            && !page.contains("http")
            && page.contains("class=\"bar due\""),
        "{page}"
    );
    let tables = project.tool("report --markdown --as-of 2026-01-01").ok();
    let tables = tables
        .says("| No CUDA | `cpu`: tested (archive ")
        .says("| CUDA 10.1 | due | built | 2019-02-01 |  | it is not in the newest major version |");
    tables
        .says("| Kepler | 3.0, 3.5, 3.7 | `gpu-cu101` from 418.39 | no GPU variant |")
        .says("| Turing | 7.5 | `gpu-cu129` from 525.60.13 | `gpu-cu101` from 418.39 |");
}
