//! What the pages of wheels and POMs show, judged by twine, PyPI's rules and Maven.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::clients::{file_url, java, maven, tool};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{
    CRATE, NO_IMAGES, Project, Run, destination, fixture, folder_destination, path_with, read, repository, sha256,
    strings,
};

const KEYS: &str = fixture!("pages/keys.toml");

/// Returns what the page of a variant's wheel shows, if PyPI would accept it. The loader has the variant "".
fn page(project: &Project, variant: &str) -> Value {
    let wheel = project.artifact("wheel", variant);
    let python = || Command::new(tool("twine/bin/python"));
    python().args(["-m", "twine", "check", "--strict"]).arg(&wheel).ok();
    python().args(["-c", fixture!("pages/read_wheel.py")]).arg(&wheel).ok().json()
}

#[test]
#[ignore = "needs twine"]
fn the_wheels_show_what_the_crate_inherits_from_its_workspace() {
    let project = Project::bare().with_crate(&[]);
    project.copy_fixture("pages/workspace").matrix(CRATE.replace("\".\"", "\"core\""));
    project.tool("package").ok().never_says("warning");
    let loader = page(&project, "");
    assert_eq!(loader["description"], read(project.path("docs/INTRO.md")));
    assert_eq!(loader["description_content_type"], "text/markdown");
    let variant = page(&project, "cpu");
    assert!(variant["description"].as_str().unwrap().starts_with("The cpu variant. Load it with demo-native."));
    for shown in [loader, variant] {
        assert_eq!(shown["keywords"], json!(["tensor", "machine learning"]));
        let classifiers = [
            "Operating System :: POSIX :: Linux",
            "Programming Language :: Rust",
            "Topic :: Scientific/Engineering",
            "Topic :: Scientific/Engineering :: Mathematics",
        ];
        assert_eq!(shown["classifiers"], json!(classifiers));
        let links = json!({
            "Homepage": "https://example.org/home?a=1&b=2",
            "Documentation": "https://example.org/docs/%5Blatest%5D",
            "Repository": "https://example.org/team/demo",
        });
        assert_eq!(shown["project_urls"], links);
    }
}

#[test]
#[ignore = "needs twine"]
fn the_matrix_sets_the_page_of_any_core_and_a_deprecated_variant_is_inactive() {
    let project = Project::bare().with_toolkit();
    let deprecated = "[support.cuda.'10.1']\nremoval = 2030-01-01";
    project.write("README.md", "Not this one.").write("docs/page.md", "# Page\n");
    project.c_matrix(format!("{KEYS}{GPU_MATRIX}\n{deprecated}")).tool("package").ok();
    let loader = page(&project, "");
    assert_eq!(loader["description"], "# Page\n");
    assert_eq!(loader["keywords"], json!(["R&D", "a", "b", "${project.version}"]));
    let linux = "Operating System :: POSIX :: Linux";
    assert_eq!(loader["classifiers"], json!(["Development Status :: 4 - Beta", linux]));
    let labels: Vec<&String> = loader["project_urls"].as_object().unwrap().keys().collect();
    assert_eq!(labels, ["Bug Tracker", "Documentation", "Homepage", "repository"]);
    assert_eq!(
        page(&project, "gpu-cu101")["classifiers"],
        json!(["Development Status :: 7 - Inactive", "Environment :: GPU :: NVIDIA CUDA", linux])
    );
}

#[test]
#[ignore = "needs network, maven"]
fn maven_reads_the_links_and_keywords_of_the_pom() {
    let project = Project::pinned();
    project.write("docs/page.md", "# Page\n").c_matrix(format!("{KEYS}{NO_IMAGES}")).tool("release").ok();
    maven(&project.path("user"), &file_url(&project.path("dist/repo/maven")), &["local:demo-native:1.0.0"]).ok();
    let mut reader = java(&project.dir, &["/usr/share/maven/lib/*".into()]);
    let shown = reader.arg(repository("tests/fixtures/pages/ReadPom.java")).arg(project.artifact("pom", "")).ok();
    let expected = [
        "https://example.org/home?a=1&b=2",
        "scm:git:https://example.org/mirror",
        "https://example.org/bugs",
        "https://example.org/docs",
        "R&D,a,b,$ {project.version}",
    ];
    assert_eq!(shown.stdout.lines().collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs twine"]
fn what_cargo_accepts_and_pypi_does_not_is_left_out_with_a_warning() {
    let project = Project::bare().with_crate(&[]);
    let fields = "readme = 'gone.md'\nhomepage = 'to do'\nrepository = '../demo.git'\nedition =";
    project.edit("Cargo.toml", "edition =", fields).write("LICENSE..old", "An old licence.");
    let ran = project.matrix(CRATE).tool("package").ok().says("the wheels have no README: gone.md is not a file");
    ran.says("leave out `homepage`").says("leave out `repository`");
    for variant in ["", "cpu"] {
        assert_eq!(page(&project, variant)["project_urls"], Value::Null);
    }
    project.write("gone.md", b"Ren\xe9").tool("package").ok().says("gone.md is not UTF-8 text");
    project.write("gone.md", " \n").tool("package").ok().never_says("README");
    assert_eq!(page(&project, "")["description_content_type"], "text/plain");
}

#[test]
#[ignore = "needs twine"]
fn a_licence_is_an_expression_only_if_pypi_can_parse_it() {
    let project = Project::bare();
    for (license, is_expression) in [
        ("MIT/Apache-2.0", true),
        ("GPL-2.0+", true),
        ("LicenseRef-Ours OR Apache-2.0 WITH LLVM-exception", true),
        ("NOASSERTION", false),
        // SPDX added this one after the list that Python has.
        ("MIT AND (UnRAR OR Zlib)", false),
        ("DocumentRef-a:LicenseRef-b", false),
        ("MIT WITH AdditionRef-ours", false),
        ("Ask us", false),
    ] {
        project.c_matrix("").edit("matrix.toml", "\"MIT\"", &format!("{license:?}")).tool("package").ok();
        assert_eq!(page(&project, "")["license_expression"].is_string(), is_expression, "{license}");
    }
}

#[test]
fn a_mistake_in_the_matrix_is_refused_before_anything_is_built() {
    let project = Project::bare();
    project.write("empty.md", "\n").write("latin.md", b"Ren\xe9");
    for (keys, message) in [
        ("readme = 'gone.md'", "gone.md is not a file"),
        ("readme = 'empty.md'", "empty.md is empty"),
        ("readme = 'latin.md'", "latin.md is not UTF-8 text"),
        ("homepage = 'git@example.org:a/b.git'", "not a valid http or https URL"),
        ("[wheel]\nclassifiers = ['Topic :: Tensors']", "is not a classifier that PyPI accepts"),
    ] {
        project.c_matrix(keys).tool("release").fails(2).says(message).says("matrix.toml:").says("help:");
        assert!(!project.stage("cpu").exists());
    }
}

#[test]
#[ignore = "needs twine"]
fn restructured_text_that_pypi_cannot_render_is_refused_before_anything_is_built() {
    let project = Project::bare();
    let with_renderer = path_with(&tool("twine/bin"));
    project.write("README.rst", "Demo\n====\n\nSee :ref:`usage`.\n").c_matrix("");
    let refused = project.tool("package").env("PATH", &with_renderer).fails(2);
    refused.says("PyPI would not render README.rst").says("README.rst:4:");
    assert!(!project.stage("cpu").exists());

    project.edit("README.rst", ":ref:", "").tool("package").env("PATH", &with_renderer).ok();
    assert_eq!(page(&project, "")["description_content_type"], "text/x-rst");

    // Without the renderer, only a project that publishes to such an index is stopped.
    project.write("../bin/python3", "#!/bin/sh\nexit 1\n").sh("chmod +x ../bin/python3").ok();
    let without_renderer = path_with(&project.path("../bin"));
    project.tool("package").env("PATH", &without_renderer).ok();
    project.c_matrix(destination("index", "pypi", "https://example.org/legacy/"));
    project.tool("package").env("PATH", &without_renderer).fails(2).says("pip install readme-renderer");
}

#[test]
fn the_loaders_wheel_follows_the_text_of_the_readme_and_nothing_else_does() {
    let project = Project::bare();
    project.c_matrix("");
    let digests = |readme: &str, command: &str| {
        project.write("README.md", readme).tool(command).ok();
        ["", "cpu"].map(|variant| sha256(project.artifact("wheel", variant)))
    };
    let first = digests("# One\n\nText.\n", "package");
    for command in ["package --stages dist/stage", "package"] {
        let changed = digests("# Two\n\nText.\n", command);
        assert_ne!(changed[0], first[0]);
        assert_eq!(changed[1], first[1]);
        assert_eq!(digests("\u{feff}# One\r\n\r\nText.\r\n", command), first);
    }
    project.c_matrix("readme = false");
    assert_eq!(digests("# One", "package"), digests("# Two", "package"));
}

#[test]
fn a_readme_that_is_not_committed_makes_the_release_unclean() {
    let project = Project::bare();
    project.c_matrix(format!("{}require-clean = true", folder_destination("shelf")));
    project.write(".gitignore", "target\nshelf\n").lock_and_commit();
    project.write("README.md", "A draft.").tool("test").ok();
    for command in ["package", "package --stages dist/stage"] {
        project.tool(command).ok();
        project.tool("publish --to shelf").fails(1).says("uncommitted files: README.md");
        assert!(!project.path("shelf/simple").exists());
    }
    project.lock_and_commit();
    let sent = project.tool("release --json --to shelf").ok().json();
    assert!(!strings(&sent["destinations"][0]["files"], "file").is_empty());
}

#[test]
#[ignore = "needs twine"]
fn the_known_classifiers_are_those_of_pypas_list() {
    let listed = Command::new(tool("twine/bin/python")).args(["-m", "trove_classifiers"]).ok().stdout;
    let own = read(repository("src/model/classifiers.txt"));
    assert!(own.lines().filter(|line| !line.starts_with('#')).eq(listed.lines()));
}
