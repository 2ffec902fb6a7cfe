//! The `-platform` artifacts, as Maven and Gradle resolve them from each kind of repository.

use std::process::Command;

use super::ONLY_JARS;
use crate::support::clients::{PYTHON, clean, file_url, jars_in, java, maven, tool};
use crate::support::servers::{Daemon, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{MAVEN_GROUP, Project, Run, destination, fill, fixture, folder_destination, read, sh, strings};

/// A project with `cpu` and `gpu-cu101`, and these destinations, which take only jars, even untested ones.
fn publishing_to(tables: &[String]) -> Project {
    let tables: String =
        tables.iter().map(|table| format!("{table}formats = ['jar']\nallow-untested = true\n")).collect();
    let project = Project::pinned().with_toolkit();
    project.c_matrix(format!("{GPU_MATRIX}{MAVEN_GROUP}{ONLY_JARS}{tables}"));
    project
}

/// The jars that Maven gets for one `artifact:version`, without `demo-native-` and `.jar`.
fn resolve(project: &Project, url: &str, dependency: &str) -> Vec<String> {
    let user = project.dir.with_file_name("user");
    maven(&user, url, &[&format!("org.example:{dependency}")]).ok();
    let jars = jars_in(&user.join("jars"));
    assert_eq!(java(&user, &jars).arg("org.example.demo.NativeLoader").ok().stdout, "cpu\n");
    jars.iter().map(|jar| jar.file_stem().unwrap().to_str().unwrap().replace("demo-native-", "")).collect()
}

fn states(project: &Project, name: &str) -> Vec<String> {
    let status = logged_in(project.tool(&format!("status --json --from {name}")), &[name]).ok().json();
    strings(&status["destinations"][0]["releases"], "state")
}

#[test]
#[ignore = "needs network, nginx, maven"]
fn they_are_published_promoted_yanked_and_expired_with_their_release() {
    let nginx = Daemon::nginx();
    let project = publishing_to(&[destination("server", "maven", &nginx.url()), folder_destination("folder")]);
    let run = |arguments: &str| logged_in(project.tool(arguments), &["server"]).ok();
    let folder = file_url(&project.path("folder/maven"));
    run("release --to server --variant gpu-cu101 --partial");
    assert!(!nginx.data().join("org/example/demo-native-platform-gpu").exists());
    run("release --to server --variant cpu");
    run("promote 1.0.0 --from server --to folder");
    assert_eq!(
        resolve(&project, &folder, "demo-native-platform-gpu:1.0.0"),
        ["1.0.0-linux-x86_64-cpu", "1.0.0-linux-x86_64-gpu-cu101", "1.0.0", "platform-gpu-1.0.0"]
    );

    for version in ["1.1.0-SNAPSHOT", "1.2.0-rc.1", "1.2.0"] {
        run(&format!("release --to server,folder --set-version {version}"));
    }
    assert_eq!(resolve(&project, &nginx.url(), "demo-native-platform:1.1.0-SNAPSHOT").len(), 3);
    // Without records, the artifacts are found by their files.
    project.sh("rm -r folder/releases").ok();
    run("yank 1.2.0 --from server,folder");
    run("expire --from server,folder --keep 0 --apply");
    for (url, root) in [(nginx.url(), nginx.data()), (folder, project.path("folder/maven"))] {
        let newest = resolve(&project, &url, "demo-native-platform:[1,2)");
        assert_eq!(newest, ["1.0.0-linux-x86_64-cpu", "1.0.0", "platform-1.0.0"]);
        let files = Command::new("find").arg(&root).args(["-type", "f"]).ok();
        files.says("demo-native-platform-gpu-1.2.0.pom").never_says("SNAPSHOT").never_says("rc.1");
    }
    assert_eq!(states(&project, "server"), ["yanked", "complete"]);
    fs_err::remove_file(nginx.data().join("org/example/demo-native-platform/1.0.0/demo-native-platform-1.0.0.jar"))
        .unwrap();
    assert_eq!(states(&project, "server"), ["yanked", "partial"]);
}

#[test]
#[ignore = "needs network, nginx, python"]
fn a_release_from_before_them_is_complete_without_them() {
    let nginx = Daemon::nginx();
    let project = publishing_to(&[destination("server", "maven", &nginx.url()), folder_destination("folder")]);
    let run = |arguments: &str| logged_in(project.tool(arguments), &["server"]).ok();
    run("package --set-version 1.0.0-rc.1");
    Command::new(&*PYTHON).args(["-c", fixture!("jvm/remove-platform-artifacts.py")]).current_dir(&project.dir).ok();
    run("publish --to server");
    run("promote 1.0.0-rc.1 --from server --to folder");
    assert_eq!([states(&project, "server"), states(&project, "folder")], [["complete"], ["complete"]]);
    run("yank 1.0.0-rc.1 --from server,folder");
    run("expire --from server,folder --keep 0 --apply");
    Command::new("find").arg(nginx.data()).arg(project.path("folder")).ok().never_says("platform").never_says(".jar");
}

#[test]
#[ignore = "needs network, maven"]
fn each_goes_where_its_variants_do_and_select_offers_it() {
    let only = |name: &str| format!("{}variants = ['{name}*']\n", folder_destination(name));
    let project = publishing_to(&[only("cpu"), only("gpu")]);
    project.tool("release --to cpu").ok().never_says("depends on");
    project.tool("publish --to gpu").ok().says("demo-native-platform-gpu depends on linux-x86_64-cpu");
    assert_eq!(project.sh("ls cpu/maven/org/example").ok().stdout, "demo-native\ndemo-native-platform\n");
    assert_eq!(project.sh("ls gpu/maven/org/example").ok().stdout, "demo-native\ndemo-native-platform-gpu\n");
    assert_eq!(resolve(&project, &file_url(&project.path("cpu/maven")), "demo-native-platform:1.0.0").len(), 3);

    let snippets = &project.tool("select --json --driver 418.39 --gpu 7.5").ok().json()["snippets"];
    assert_eq!(snippets["Gradle (any host)"], "implementation(\"org.example:demo-native-platform-gpu:1.0.0\")");
    assert_eq!(
        snippets["deps.edn"],
        ["", "$linux-x86_64-gpu-cu101", "$linux-x86_64-cpu"]
            .map(|classifier| format!("org.example/demo-native{classifier} {{:mvn/version \"1.0.0\"}}"))
            .join("\n")
    );
}

#[test]
#[ignore = "needs network, maven, gradle, namespaces"]
fn full_a_jni_core_runs_the_variant_for_the_cpu_from_maven_and_from_gradle() {
    assert!(read("/proc/cpuinfo").contains(" avx2 "), "this test needs a CPU with AVX2");
    let project = Project::pinned();
    project.copy_fixture("jvm/two-variants").matrix(format!("{}{ONLY_JARS}", fixture!("jvm/two-variants/matrix.toml")));
    project.tool("release --verify").ok();
    let url = file_url(&project.path("dist/repo/maven"));

    let user = Project::bare();
    user.copy_fixture("jvm/app");
    maven(&user.dir, &url, &["org.example:demo-native-platform:1.0.0"]).ok();
    let run_app = fixture!("jvm/run-app.sh");
    assert_eq!(user.sh(run_app).ok().stdout, "wide 8 null\nwide 8 app\n");
    let on_older_cpu = sh(fixture!("jvm/without-avx2.sh"), [&run_app]).current_dir(&user.dir).ok();
    assert_eq!(on_older_cpu.stdout, "cpu 4 null\ncpu 4 app\n");

    let selected = project.tool("select --json").ok().json();
    let snippet = selected["snippets"]["Gradle (any host)"].as_str().unwrap();
    user.write("build.gradle", fill(fixture!("jvm/app.gradle"), &[("url", &url), ("snippet", &snippet)]));
    let mut gradle = clean(tool("gradle/bin/gradle"), &user.write("settings.gradle", "").dir);
    gradle.env("JAVA_HOME", tool("gradle/lib/jvm")).args(["--no-daemon", "-q", "-g", "home", "runOnClassPath", "run"]);
    assert_eq!(gradle.ok().stdout, "wide 8 null\nwide 8 app\n");
}
