//! Archives, wheels and jars, as outside readers see them.

use std::process::Command;

use crate::support::clients::{PYTHON, Site, clean, file_url, java, maven, skopeo, tool};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{NO_IMAGES, Project, Run, fill, fixture, read, sha256, snapshot, strings};

#[test]
fn the_manifest_and_the_sums_describe_the_files() {
    let project = Project::bare();
    project.c_matrix("").tool("package").ok();
    project.sh("cd dist/packages; sha256sum --strict --check SHA256SUMS").ok();
    let manifest = project.json("dist/manifest.json");
    assert_eq!(strings(&manifest["artifacts"], "kind"), ["archive", "debug", "wheel", "sbom", "wheel"]);
    for artifact in manifest["artifacts"].as_array().unwrap() {
        let path = project.path("dist").join(artifact["path"].as_str().unwrap());
        assert_eq!(artifact["sha256"], sha256(&path));
        assert_eq!(artifact["size"], path.metadata().unwrap().len());
    }
    let unpack = fixture!("packages/tree-hash.sh");
    assert_eq!(project.sh(unpack).ok().stdout.trim(), manifest["artifacts"][0]["tree_sha1"]);
}

#[test]
fn members_are_dated_by_source_date_epoch_but_never_before_1980() {
    let project = Project::bare();
    for (epoch, date) in [("", "1980-01-01 00:00"), ("1", "1980-01-01 00:00"), ("1560945600", "2019-06-19 12:00")] {
        project.c_matrix("").tool("package").env("SOURCE_DATE_EPOCH", epoch).ok();
        for member in project.sh("tar --utc -tvf dist/packages/*cpu.tar.gz").ok().stdout.lines() {
            assert!(member.contains(date), "{member}");
            assert!(member.contains(" 0/0 "), "{member}");
        }
        let mut wheel = zip::ZipArchive::new(fs_err::File::open(project.artifact("wheel", "cpu")).unwrap()).unwrap();
        let modified = wheel.by_index(0).unwrap().last_modified().unwrap();
        assert!(modified.to_string().starts_with(date));
    }
    project.tool("package").env("SOURCE_DATE_EPOCH", "yesterday").fails(2).says("whole seconds");
}

#[test]
fn each_format_takes_its_own_variants_and_names() {
    let project = Project::bare().with_toolkit();
    let formats = fixture!("packages/names-per-format.toml");
    project.c_matrix(format!("{GPU_MATRIX}{formats}")).tool("package").ok();
    let manifest = project.json("dist/manifest.json");
    let names: Vec<String> =
        strings(&manifest["artifacts"], "coordinates").into_iter().filter(|name| !name.ends_with(".json")).collect();
    assert_eq!(
        names,
        [
            "my-lib-cpu==1.0.0",
            "libdemo-1.0.0-cu101-linux-x86_64.tar.gz",
            "libdemo-1.0.0-cu101-linux-x86_64-debug.tar.gz",
            "my-lib==1.0.0"
        ]
    );
}

#[test]
fn loaders_do_not_depend_on_which_variants_a_run_builds() {
    let project = Project::bare().with_toolkit();
    let loader = |variant: &str| {
        project.c_matrix(GPU_MATRIX).tool(&format!("package --variant {variant}")).ok();
        fs_err::read(project.artifact("wheel", "")).unwrap()
    };
    assert!(loader("cpu") == loader("gpu-cu101"));
}

#[test]
#[ignore = "needs network, pip, jdk, pkg-config, podman, skopeo"]
fn a_users_text_stays_text() {
    const TEXT: &str = "R&D <b>\"x\" 'y' #1 \\ ${project.version} */ é\nName: evil\n\n</description>";
    let project = Project::pinned();
    let core = fill(fixture!("packages/awkward-text.toml.in"), &[("text", &format!("{TEXT:?}"))]);
    project.matrix(core).tool("release --verify").ok().never_says("not checked");
    let line = TEXT.split_whitespace().collect::<Vec<_>>().join(" ");

    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["my-demo-native[cpu]"]);
    let script = fixture!("packages/print_metadata.py");
    assert_eq!(site.python().args(["-c", script]).ok().stdout, format!("['my-demo-native']|{line}|{line}\n"));
    let script = fixture!("packages/print_description.py");
    assert_eq!(
        site.python().args(["-c", script]).arg(project.artifact("pom", "")).ok().stdout,
        TEXT.replace("${", "$ {")
    );
    let image =
        skopeo().arg("inspect").arg(format!("oci:{}:1.0.0-cpu", project.path("dist/repo/oci").display())).ok().json();
    assert_eq!(image["Labels"]["org.opencontainers.image.authors"], TEXT);
    project
        .sh("PKG_CONFIG_LIBDIR=dist/stage/linux-x86_64-cpu/lib/pkgconfig pkg-config --list-all")
        .ok()
        .says("#1 / $ {project.version} */ é Name: evil </description>");
}

#[test]
#[ignore = "needs network, pip, jdk, maven"]
fn versions_keep_their_order_in_python_and_maven() {
    let project = Project::pinned();
    project.c_matrix(NO_IMAGES);
    let mut python = Vec::new();
    let mut java_side = Vec::new();
    for version in ["1.0.0-dev.9", "1.0.0-dev.10", "1.0.0-alpha.1", "1.0.0-beta.2", "1.0.0-rc.1", "1.0.0"] {
        let coordinates = strings(
            &project.tool(&format!("package --json --set-version {version}")).ok().json()["artifacts"],
            "coordinates",
        );
        python.extend(coordinates.iter().filter_map(|it| it.strip_prefix("demo-native==")).map(str::to_owned));
        java_side
            .extend(coordinates.iter().rev().find_map(|it| it.strip_prefix("local:demo-native:")).map(str::to_owned));
    }
    let script = fixture!("packages/sort_versions.py");
    assert_eq!(Command::new(&*PYTHON).args(["-c", script]).args(&python).ok().stdout.trim(), python.join(" "));
    let mut compare = java(&project.dir, &["/usr/share/java/maven3-artifact.jar".into()]);
    assert_eq!(
        compare
            .arg("org.apache.maven.artifact.versioning.ComparableVersion")
            .args(&java_side)
            .ok()
            .stdout
            .matches(" < ")
            .count(),
        5
    );
}

#[test]
#[ignore = "needs julia"]
fn full_julia_installs_the_archive_from_the_artifacts_file() {
    let project = Project::bare().with_toolkit();
    project.c_matrix(GPU_MATRIX).tool("release").ok();
    let snippet = project.tool("select --json").ok().json()["snippets"]["Julia"].as_str().unwrap().to_owned();
    project.write("Artifacts.toml", read(project.path("dist/repo/archives/Artifacts.toml")));
    project.write("use.jl", format!("{snippet}\n{}", fixture!("packages/print-variant.jl")));
    assert_eq!(
        clean(tool("julia/bin/julia"), &project.dir).env("JULIA_PKG_SERVER", "").arg("use.jl").ok().stdout,
        "cpu"
    );
}

#[test]
#[ignore = "needs network, gradle, maven"]
fn full_gradle_resolves_what_maven_does() {
    let project = Project::pinned();
    project.c_matrix(NO_IMAGES).tool("release").ok();
    let url = file_url(&project.path("dist/repo/maven"));
    maven(&project.path("maven"), &url, &["local:demo-native:1.0.0", "local:demo-native:1.0.0:linux-x86_64-cpu"]).ok();
    let snippet = project.tool("select --json").ok().json()["snippets"]["Gradle"].as_str().unwrap().to_owned();
    let build = fill(fixture!("packages/build.gradle"), &[("url", &url), ("snippet", &snippet)]);
    project.write("gradle/build.gradle", build).write("gradle/settings.gradle", "");
    clean(tool("gradle/bin/gradle"), &project.path("gradle"))
        .env("JAVA_HOME", tool("gradle/lib/jvm"))
        .args(["--no-daemon", "-g", "home", "get"])
        .ok();
    assert_eq!(snapshot(project.path("gradle/jars")), snapshot(project.path("maven/jars")));
    assert_eq!(snapshot(project.path("maven/jars")).lines().count(), 2);
}

#[test]
#[ignore = "needs network, python, uv, jdk, disk-20gb"]
fn full_a_member_over_4_gib_and_one_placed_past_it_make_a_valid_zip64() {
    let project = Project::pinned().with_toolkit();

    project.sh(fixture!("packages/grow-past-4-gib.sh")).ok();
    let formats = fixture!("packages/only-bundled-zips.toml");
    // A cache of its own, so that the shared one keeps no stream of this size.
    project
        .c_matrix(format!("{GPU_MATRIX}{formats}"))
        .tool("package --variant gpu-cu101")
        .env("XTASK_DIST_CACHE", project.path("cache"))
        .ok();
    let wheel = project.artifact("wheel", "gpu-cu101");
    let jar = project.artifact("jar", "gpu-cu101");
    let script = fixture!("packages/inspect_zip64.py");
    assert_eq!(Command::new(&*PYTHON).args(["-c", script]).arg(&wheel).ok().stdout, "None 1 1 False\n");
    let mut uv = clean("uv", &project.dir);
    uv.args(["--no-config", "--no-cache", "pip", "install", "--no-deps", "--python", &PYTHON, "--target", "site"])
        .arg(&wheel)
        .ok();
    project.sh("cmp toolkit/lib/libcublas.so.10 site/*/lib/libcublas.so.10; rm -r site").ok();
    let mut loader = java(&project.dir, &[project.artifact("jar", ""), jar]);
    assert_eq!(loader.args(["local.demo.NativeLoader", "gpu-cu101"]).ok().stdout, "gpu-cu101\n");
}
