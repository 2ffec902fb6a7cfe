//! Archives, wheels and jars, as outside readers see them, and `verify`.

use std::process::Command;

use crate::support::clients::{PYTHON, Site, clean, file_url, java, maven, skopeo, tool};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{C_CORE, Project, Run, read, snapshot, strings};

#[test]
fn the_manifest_and_the_sums_describe_the_files() {
    let project = Project::bare();
    project.c_matrix("").tool("package").ok();
    project.sh("cd dist/packages; sha256sum --strict --check SHA256SUMS").ok();
    let manifest = project.json("dist/manifest.json");
    assert_eq!(strings(&manifest["artifacts"], "kind"), ["archive", "debug", "wheel", "sbom", "wheel"]);
    for artifact in manifest["artifacts"].as_array().unwrap() {
        let path = project.path("dist").join(artifact["path"].as_str().unwrap());
        assert_eq!(
            (&artifact["sha256"], &artifact["size"]),
            (&crate::support::sha256(&path).into(), &path.metadata().unwrap().len().into())
        );
    }
    let unpack = "mkdir x; cd x; tar xf ../dist/packages/*cpu.tar.gz; cmp */lib/libdemo.so ../dist/stage/*/lib/libdemo.so; git init -q; git add .; git write-tree";
    assert_eq!(project.sh(unpack).ok().stdout.trim(), manifest["artifacts"][0]["tree_sha1"]);
}

#[test]
fn members_are_dated_by_source_date_epoch_but_never_before_1980() {
    let project = Project::bare();
    for (epoch, date) in [("", "1980-01-01 00:00"), ("1", "1980-01-01 00:00"), ("1560945600", "2019-06-19 12:00")] {
        project.c_matrix("").tool("package").env("SOURCE_DATE_EPOCH", epoch).ok();
        assert!(
            project
                .sh("tar --utc -tvf dist/packages/*cpu.tar.gz")
                .ok()
                .stdout
                .lines()
                .all(|line| line.contains(date) && line.contains(" 0/0 "))
        );
        let zip = zip::ZipArchive::new(fs_err::File::open(project.artifact("wheel", "cpu")).unwrap())
            .unwrap()
            .by_index(0)
            .unwrap()
            .last_modified();
        assert!(zip.unwrap().to_string().starts_with(date));
    }
    project.tool("package").env("SOURCE_DATE_EPOCH", "yesterday").fails(2).says("whole seconds");
}

#[test]
fn each_format_takes_its_own_variants_and_names() {
    let project = Project::bare().with_toolkit();
    let formats = "[archive]\nvariants = ['gpu-*']\nvariant-name = 'lib{name}-{version}-{cuda}-{platform}'\n[wheel]\nvariants = ['cpu']\nname = 'My.Lib'";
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
    let core =
        C_CORE.replace("name = \"demo\"", &format!("name = 'My.Demo'\nlib-name = 'demo'\ndescription = {TEXT:?}"));
    project
        .matrix(core.replace("\"The demo maintainers\"", &format!("{TEXT:?}")).replace("\"MIT\"", &format!("{TEXT:?}")))
        .tool("release --verify")
        .ok()
        .never_says("not checked");
    let line = TEXT.split_whitespace().collect::<Vec<_>>().join(" ");

    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["my-demo-native[cpu]"]);
    let script = "import importlib.metadata as m; it = m.metadata('my-demo-native'); print(it.get_all('Name'), it['Summary'], it['Author'], sep='|')";
    assert_eq!(site.python().args(["-c", script]).ok().stdout, format!("['my-demo-native']|{line}|{line}\n"));
    let script =
        "import sys, xml.etree.ElementTree as x; print(x.parse(sys.argv[1]).find('{*}description').text, end='')";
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
    project.c_matrix("[image]\nenabled = false");
    let (mut python, mut java_side) = (Vec::new(), Vec::new());
    for version in ["1.0.0-dev.9", "1.0.0-dev.10", "1.0.0-alpha.1", "1.0.0-beta.2", "1.0.0-rc.1", "1.0.0"] {
        let coordinates = strings(
            &project.tool(&format!("package --json --set-version {version}")).ok().json()["artifacts"],
            "coordinates",
        );
        python.extend(coordinates.iter().filter_map(|it| it.strip_prefix("demo-native==")).map(str::to_owned));
        java_side
            .extend(coordinates.iter().rev().find_map(|it| it.strip_prefix("local:demo-native:")).map(str::to_owned));
    }
    let script =
        "import sys; from pip._vendor.packaging.version import Version as V; print(*sorted(set(map(V, sys.argv[1:]))))";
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
#[ignore = "needs network, pip, jdk, pkg-config, podman"]
fn verify_runs_each_package_and_never_passes_what_it_could_not() {
    let project = Project::pinned().with_toolkit();
    project.c_matrix(GPU_MATRIX).tool("package").ok();
    let results = |command: &mut Command| strings(&command.ran().json()["checks"], "result").join(" ");
    assert_eq!(results(&mut project.tool("verify --json")), ["passed"; 8].join(" "));
    assert_eq!(
        results(project.tool("verify --json --variant cpu").env("PATH", "/nonexistent")),
        ["not-checked"; 4].join(" ")
    );

    // The packages hold what the build machine has, and a clean folder lacks.
    project.edit("demo.c", "int demo_add(", "#include <stdlib.h>\n__attribute__((constructor)) static void start(void) { if (!getenv(\"HOME_OF_DEMO\")) exit(9); }\nint demo_add(");
    let mut release = project.tool("release --variant cpu --verify --json");
    assert_eq!(results(release.env("HOME_OF_DEMO", "1")), ["failed"; 4].join(" "));
    assert!(!project.path("dist/repo").exists());
}

#[test]
#[ignore = "needs julia"]
fn full_julia_installs_the_archive_from_the_artifacts_file() {
    let project = Project::bare().with_toolkit();
    project.c_matrix(GPU_MATRIX).tool("release").ok();
    let snippet = project.tool("select --json").ok().json()["snippets"]["Julia"].as_str().unwrap().to_owned();
    project.write("Artifacts.toml", read(project.path("dist/repo/archives/Artifacts.toml")));
    project.write("use.jl", format!("{snippet}\nprint(unsafe_string(ccall((:demo_variant, library), Cstring, ())))"));
    assert_eq!(
        clean(tool("julia/bin/julia"), &project.dir).env("JULIA_PKG_SERVER", "").arg("use.jl").ok().stdout,
        "cpu"
    );
}

#[test]
#[ignore = "needs network, gradle, maven"]
fn full_gradle_resolves_what_maven_does() {
    let project = Project::pinned();
    project.c_matrix("[image]\nenabled = false").tool("release").ok();
    let url = file_url(&project.path("dist/repo/maven"));
    maven(&project.path("maven"), &url, &["local:demo-native:1.0.0", "local:demo-native:1.0.0:linux-x86_64-cpu"]).ok();
    let snippet = project.tool("select --json").ok().json()["snippets"]["Gradle"].as_str().unwrap().to_owned();
    let build = format!(
        "plugins {{ id 'java' }}\nrepositories {{ maven {{ url = uri('{url}') }} }}\ndependencies {{\n{snippet}\n}}\ntasks.register('get', Copy) {{ from configurations.runtimeClasspath; into 'jars' }}"
    );
    project.write("gradle/build.gradle", build).write("gradle/settings.gradle", "");
    clean(tool("gradle/bin/gradle"), &project.path("gradle"))
        .env("JAVA_HOME", tool("gradle/lib/jvm"))
        .args(["--no-daemon", "-g", "home", "get"])
        .ok();
    assert_eq!(
        (snapshot(project.path("gradle/jars")), snapshot(project.path("maven/jars")).lines().count()),
        (snapshot(project.path("maven/jars")), 2)
    );
}

#[test]
#[ignore = "needs network, python, uv, jdk, disk-20gb"]
fn full_a_member_over_4_gib_and_one_placed_past_it_make_a_valid_zip64() {
    let project = Project::pinned().with_toolkit();
    // Noise that repeats further apart than deflate can see, after the end of a library.
    project.sh("head -c 64M /dev/urandom > noise; for _ in $(seq 65); do cat noise; done >> toolkit/lib/libcublas.so.10.2.1").ok();
    let formats = "[wheel]\nruntime = 'bundled'\n[maven]\nruntime = 'bundled'\n[archive]\nenabled = false\n[image]\nenabled = false";
    // A cache of its own, so that the shared one keeps no stream of this size.
    project
        .c_matrix(format!("{GPU_MATRIX}{formats}"))
        .tool("package --variant gpu-cu101")
        .env("XTASK_DIST_CACHE", project.path("cache"))
        .ok();
    let (wheel, jar) = (project.artifact("wheel", "gpu-cu101"), project.artifact("jar", "gpu-cu101"));
    let script = "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1]); m = z.infolist()
print(z.testzip(), max(i.file_size for i in m) >> 32, m[-1].header_offset >> 32, any(i.flag_bits & 8 for i in m))";
    assert_eq!(Command::new(&*PYTHON).args(["-c", script]).arg(&wheel).ok().stdout, "None 1 1 False\n");
    let mut uv = clean("uv", &project.dir);
    uv.args(["--no-config", "--no-cache", "pip", "install", "--no-deps", "--python", &PYTHON, "--target", "site"])
        .arg(&wheel)
        .ok();
    project.sh("cmp toolkit/lib/libcublas.so.10 site/*/lib/libcublas.so.10; rm -r site").ok();
    let mut loader = java(&project.dir, &[project.artifact("jar", ""), jar]);
    assert_eq!(loader.args(["local.demo.NativeLoader", "gpu-cu101"]).ok().stdout, "gpu-cu101\n");
}
