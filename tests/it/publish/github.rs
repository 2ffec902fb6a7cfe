//! GitHub Releases, against a mock of the API.

use std::process::Command;

use serde_json::json;

use super::writes;
use crate::support::github::{Github, READ_TOKEN, TOKEN};
use crate::support::gpg::Keyring;
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, destination, fixture, folder_destination, snapshot, strings};

/// A project with the destinations `folder` and, at the end of its matrix, `it`.
fn publishing_to(github: &Github) -> Project {
    let project = Project::bare().with_toolkit();
    let folder = format!("{}allow-untested = true\nformats = ['archive']\n", folder_destination("folder"));
    project
        .c_matrix(format!("{GPU_MATRIX}{folder}{}allow-untested = true\n", destination("it", "github", &github.url())));
    project
}

fn tool(project: &Project, arguments: &str) -> Command {
    let mut command = project.tool(arguments);
    command.env("GITHUB_TOKEN", TOKEN);
    command
}

fn commit(project: &Project, github: &Github) -> String {
    project.write(".gitignore", "/dist\n/folder\n/assets\n");
    let commit = project.sh(fixture!("demo/commit.sh")).ok().stdout.trim().to_owned();
    github.repository().commits.push(commit.clone());
    commit
}

/// Writes a release's assets into `assets/`, and has `sha256sum` check them.
fn download(project: &Project, github: &Github, tag: &str) {
    project.sh("rm -rf assets").ok();
    for asset in github.repository().assets_of(tag) {
        project.write(&format!("assets/{}", asset.name), asset.bytes.as_ref().unwrap());
    }
    project.sh("cd assets; sha256sum --check SHA256SUMS *.sha256").ok();
}

fn uploads(github: &Github) -> Vec<String> {
    writes(&github.files).iter().map(|write| write.rsplit("name=").next().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs gpg"]
fn a_release_has_signed_assets_notes_and_a_tag_at_its_commit() {
    let github = Github::start();
    let keyring = Keyring::new();
    let project = publishing_to(&github);
    project.append("matrix.toml", "[sign]\n[support.cuda.'10.1']\ndeprecated = 2019-06-19\nremoval = 2099-01-01");
    let commit = commit(&project, &github);
    let dry_run = keyring.lend(tool(&project, "release --to it --dry-run")).ok();
    dry_run.says("Write access: not checked");
    assert_eq!([writes(&github.api), writes(&github.files)].concat(), Vec::<String>::new());

    keyring.lend(tool(&project, "publish --to it")).ok().never_says(TOKEN);
    download(&project, &github, "v1.0.0");
    project.sh("for file in dist/packages/*.{gz,json}; do cmp $file assets/$(basename $file); done").ok();
    let verified = keyring.lend(project.sh("for file in assets/*.asc; do gpg --verify $file; done")).ok();
    assert_eq!(verified.stderr.matches("Good signature").count(), 6);
    let index = project.json("assets/index.json");
    let url = index["releases"][0]["files"][0]["url"].as_str().unwrap();
    assert_eq!(url, format!("{}/releases/download/v1.0.0/demo-1.0.0-linux-x86_64-cpu.tar.gz", github.url()));
    {
        let repository = github.repository();
        assert_eq!((repository.latest_tag(), &repository.tags["v1.0.0"]), (Some("v1.0.0"), &commit));
        let notes = repository.release("v1.0.0")["body"].as_str().unwrap();
        assert!(notes.contains("| `gpu-cu101` | linux-x86_64 | CUDA 10.1, cuDNN 7, glibc "), "{notes}");
        assert!(notes.contains(&format!("(<{url}>)")) && notes.contains("## Deprecations\n\n- gpu-cu101 "), "{notes}");
    }

    writes(&github.api);
    writes(&github.files);
    keyring.lend(tool(&project, "publish --to it")).ok().says(": 0 files");
    project.edit("demo.c", "a + b", "a + b + (a == 77)");
    keyring.lend(tool(&project, "release --to it")).fails(1).says("already published with different contents");
    assert_eq!([writes(&github.api), writes(&github.files)].concat(), Vec::<String>::new());
}

#[test]
fn a_draft_stays_until_all_else_is_out_and_is_resumed_by_digest_across_pages() {
    for lacks_digests in [false, true] {
        let github = Github::start();
        let project = publishing_to(&github);
        {
            let mut repository = github.repository();
            repository.lacks_digests = lacks_digests;
            repository.lost_creations = 1;
            repository.failing_uploads = vec!["cpu.tar.gz"];
        }
        // A directory in the place of an index stops the other destination after all uploads.
        project.sh("mkdir -p folder/archives/Artifacts.toml").ok();
        tool(&project, "release --to it,folder").fails(1).says("cannot complete the release at folder");
        assert_eq!(github.repository().release("v1.0.0")["draft"], true);
        tool(&project, "status --from it").ok().says("1.0.0     partial");

        {
            let mut repository = github.repository();
            let id = repository.release("v1.0.0")["id"].as_u64().unwrap();
            // These push the draft's own assets, and the draft, onto the second pages.
            for number in 0..100 {
                repository.add_asset(id, &format!("extra-{number}"), Some(b"extra".to_vec()));
                repository.create(&json!({ "tag_name": format!("other-{number}"), "prerelease": true }));
            }
            repository.assets.reverse();
            let damaged = repository.assets.iter_mut().find(|asset| asset.name.ends_with("cu101.tar.gz")).unwrap();
            damaged.bytes.as_mut().unwrap()[20] ^= 1;
        }
        uploads(&github);
        project.sh("rmdir folder/archives/Artifacts.toml").ok();
        tool(&project, "publish --to it,folder").ok();
        assert_eq!(uploads(&github), ["demo-1.0.0-linux-x86_64-gpu-cu101.tar.gz"]);
        assert_eq!(github.repository().release("v1.0.0")["draft"], false);
        download(&project, &github, "v1.0.0");
    }
}

#[test]
fn what_github_would_refuse_or_get_wrong_stops_the_run_before_any_destination_has_a_file() {
    let github = Github::start();
    let project = publishing_to(&github);
    let first = commit(&project, &github);
    let refused = |arguments: &str| tool(&project, &format!("release --to folder,it {arguments}")).fails(1);
    project.tool("release --to folder,it").fails(1).says("it has no credentials").says("GITHUB_TOKEN");
    project.tool("publish --to folder,it").env("GITHUB_TOKEN", READ_TOKEN).fails(1).says("refuses the token");
    tool(&project, "publish --to it").env("GITHUB_SERVER_URL", "https://example.org").fails(1).says("no credentials");
    refused("--partial").says("cannot be --partial");
    refused("--set-version 1.0.0-SNAPSHOT").says("cannot be a SNAPSHOT");

    github.repository().tags.insert("1.0.0".to_owned(), first.clone());
    commit(project.write("NOTES", "Later.\n"), &github);
    refused("").says(&format!("the tag 1.0.0 is at commit {first:.12}"));
    github.repository().commits.clear();
    refused("--set-version 1.1.0").says("push the commit or its tag");

    github.repository().is_immutable = true;
    github.repository().create(&json!({ "tag_name": "v1.2.0" }));
    refused("--set-version 1.2.0").says("is published and immutable");
    assert!(!project.path("folder").exists());
    assert!(github.repository().assets.is_empty());
}

#[test]
fn a_release_that_was_made_on_the_web_site_keeps_its_own_notes() {
    let github = Github::start();
    github.repository().create(&json!({ "tag_name": "1.0.0", "body": "What is new." }));
    let project = publishing_to(&github);
    tool(&project, "release --to it").ok();
    download(&project, &github, "1.0.0");
    let notes = github.repository().release("1.0.0")["body"].to_string();
    assert!(notes.starts_with("\"What is new.") && notes.contains("## Variants"), "{notes}");
}

#[test]
fn immutable_releases_are_promoted_yanked_and_expired() {
    let github = Github::start();
    github.repository().is_immutable = true;
    let project = publishing_to(&github);
    for version in ["1.1.0", "1.0.0", "1.2.0-dev.1", "1.2.0-dev.2"] {
        tool(&project, &format!("release --to it --set-version {version}")).ok();
    }
    assert_eq!(github.repository().latest_tag(), Some("v1.1.0"));
    project.sh("rm -r dist demo.c").ok();
    tool(&project, "promote 1.1.0 --from it --to folder").ok();
    download(&project, &github, "v1.1.0");
    project.sh("for file in assets/*.gz; do cmp $file folder/archives/$(basename $file); done").ok();

    let notes = github.repository().release("v1.1.0")["body"].clone();
    tool(&project, "yank 1.1.0 --from it --reason broken").ok();
    assert_eq!(github.repository().latest_tag(), Some("v1.0.0"));
    let before = snapshot(project.path("assets"));
    download(&project, &github, "v1.1.0");
    assert_eq!(snapshot(project.path("assets")), before);
    tool(&project, "expire --from it --keep 1 --apply").ok();
    // A public repository is read without a token.
    let releases = project.tool("status --from it --json").ok().json()["destinations"][0]["releases"].clone();
    assert_eq!(strings(&releases, "version"), ["1.2.0-dev.2", "1.1.0", "1.0.0"]);
    assert_eq!(strings(&releases, "state"), ["complete", "yanked", "complete"]);
    assert_eq!(releases[1]["reason"], "broken");

    tool(&project, "yank 1.1.0 --from it --undo").ok();
    assert_eq!(github.repository().latest_tag(), Some("v1.1.0"));
    assert_eq!(github.repository().release("v1.1.0")["body"], notes);
}

#[test]
fn a_second_project_needs_tags_of_its_own_and_leaves_the_latest_release_to_the_first() {
    let github = Github::start();
    tool(&publishing_to(&github), "release --to it").ok();
    let second = publishing_to(&github);
    second.edit("matrix.toml", "name = \"demo\"", "name = \"other\"\nlib-name = \"demo\"");
    tool(&second, "release --to it").fails(1).says("the release v1.0.0 belongs to demo");
    second.edit("matrix.toml", "kind = 'github'", "kind = 'github'\ntag = '{name}/v{version}'");
    tool(&second, "release --to it --set-version 2.0.0").ok();
    download(&second, &github, "other/v2.0.0");
    assert_eq!(github.repository().latest_tag(), Some("v1.0.0"));
}

#[test]
fn a_file_of_two_gibibytes_is_refused() {
    let github = Github::start();
    let project = publishing_to(&github);
    project.tool("package").ok();
    // The gate reads the size from the manifest, so no such file has to be made.
    let mut manifest = project.json("dist/manifest.json");
    manifest["artifacts"][0]["size"] = (2_u64 << 30).into();
    project.write("dist/manifest.json", manifest.to_string());
    tool(&project, "publish --to it").fails(1).says("is 2.00 GiB, over the limit");
}
