//! The lock, downloads and the cache, against a small channel on loopback.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::http::{Request, Server, answer};
use crate::support::{Project, Run, Seeded, fill, fixture, read, sha256, snapshot, stand_ins, write};

/// Each member is a name and either content or, after `->`, a link's target.
fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_mode(0o644);
        let target = content.strip_prefix(b"->");
        header.set_size(if target.is_some() { 0 } else { content.len() as u64 });
        header.set_entry_type(if target.is_some() { tar::EntryType::Symlink } else { tar::EntryType::Regular });
        header.set_link_name_literal(target.unwrap_or_default()).unwrap();
        header.set_cksum();
        builder.append(&header, if target.is_some() { &[][..] } else { content }).unwrap();
    }
    builder.into_inner().unwrap()
}

/// Adds these versions of `kit` to the channel in the project's `mirror/`.
fn channel(project: &Project, versions: &[&str]) {
    let mut packages = serde_json::Map::new();
    for version in versions {
        let mut random = Seeded(1);
        let noise: Vec<u8> = (0..200_000).map(|_| random.below(256) as u8).collect();
        let members =
            [("share/version", version.as_bytes()), ("share/noise", &noise), ("info/licenses/LICENSE", b"Kit")];
        let file = format!("kit-{version}-0.tar.bz2");
        let mut bytes = Vec::new();
        std::io::copy(&mut bzip2::read::BzEncoder::new(&tar(&members)[..], bzip2::Compression::fast()), &mut bytes)
            .unwrap();
        let path = project.path(&format!("mirror/conda-forge/linux-64/{file}"));
        write(&path, &bytes);
        let record = json!({ "name": "kit", "version": version, "build": "0", "build_number": 0, "size": bytes.len(), "sha256": sha256(&path), "subdir": "linux-64" });
        packages.insert(file, record);
    }
    project.write("mirror/conda-forge/linux-64/repodata.json", json!({ "packages": packages }).to_string());
}

fn serve(root: &Path, request: &Request) -> Vec<u8> {
    let Ok(bytes) = fs_err::read(root.join(&request.path[1..])) else { return answer(404, "", "") };
    match request
        .header("range")
        .and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse::<usize>().ok())
    {
        Some(start) => answer(206, "", &bytes[start..]),
        None => answer(200, "", bytes),
    }
}

/// `fault` may change the answer to the nth download of a package.
fn mirrored(fault: impl Fn(usize, Vec<u8>) -> Vec<u8> + Send + Sync + 'static) -> (Project, Server) {
    let project = Project::bare();
    let count = AtomicUsize::new(0);
    channel(&project, &["1.9", "1.10"]);
    let root = project.path("mirror");
    let server = Server::start(move |request| match serve(&root, request) {
        whole if request.path.ends_with(".bz2") => fault(count.fetch_add(1, Ordering::Relaxed), whole),
        index => index,
    });
    project.c_matrix(fill(fixture!("sdk/mirrored-kit.toml"), &[("url", &server.url())]));
    (project, server)
}

/// The versions of `kit` in the cache, run together.
fn cached_version(project: &Project) -> String {
    project.sh("cat \"$CACHE\"/prefixes/*/share/version").env("CACHE", &project.cache).ok().stdout
}

/// The `Range` header of each download of a package since the last call.
fn downloads(server: &Server) -> Vec<Option<String>> {
    server
        .take_log()
        .iter()
        .filter(|it| it.path.ends_with(".bz2"))
        .map(|it| it.header("range").map(str::to_owned))
        .collect()
}

#[test]
fn the_lock_pins_the_newest_by_channel_name_and_keeps_it() {
    let (project, server) = mirrored(|_, whole| whole);
    project.tool("sdk fetch --locked").fails(1).says("--locked forbids");
    project.tool("sdk lock").ok();
    let lock = read(project.path("matrix.lock"));
    assert!(lock.contains("linux-64/kit-1.10-0.tar.bz2"), "{lock}");
    assert!(lock.contains("conda-forge"), "{lock}");
    assert!(!lock.contains("127.0.0.1"), "{lock}");

    channel(&project, &["1.10", "2.0"]);
    server.take_log();
    project.tool("build --locked").ok();
    assert_eq!(
        server.take_log().iter().map(|it| it.path.as_str()).collect::<Vec<_>>(),
        ["/conda-forge/linux-64/kit-1.10-0.tar.bz2"]
    );
    assert_eq!(read(project.path("matrix.lock")), lock);
    assert_eq!(cached_version(&project).as_str(), "1.10");
    project.tool("sdk lock --update").ok();
    assert!(read(project.path("matrix.lock")).contains("kit-2.0-0"));
}

#[test]
fn offline_uses_the_cache_and_names_what_it_lacks() {
    let (project, server) = mirrored(|_, whole| whole);
    project.tool("sdk lock").ok();
    server.take_log();
    project.tool("build --offline").fails(1).says("kit-1.10-0.tar.bz2 is not in the cache");
    assert!(server.take_log().is_empty());
    project.tool("sdk fetch").env("XTASK_DIST_MIRROR", "mirror").ok().says("cached");
    project.tool("build --offline").ok();
    assert!(server.take_log().is_empty());
}

#[test]
fn a_cut_download_goes_on_where_it_stopped() {
    let (project, server) = mirrored(|nth, whole| if nth == 0 { whole[..100_000].to_vec() } else { whole });
    project.tool("sdk fetch").ok();
    let ranges = downloads(&server);
    assert!(matches!(&ranges[..], [None, Some(range)] if range.starts_with("bytes=99")), "{ranges:?}");
    assert_eq!(cached_version(&project), "1.10");
}

#[test]
fn a_download_that_does_not_match_its_pin_never_enters_the_cache() {
    let (project, _server) = mirrored(|nth, mut whole| {
        whole[5000] ^= u8::from(nth == 0);
        whole
    });
    project.tool("sdk fetch").fails(1).says("is pinned");
    assert_eq!(snapshot(project.cache.join("packages")), "");
    project.tool("sdk fetch").ok();
}

#[test]
fn runs_that_share_a_cache_download_once_and_outlive_a_killed_one() {
    let started = Arc::new(AtomicUsize::new(0));
    let seen = started.clone();
    let (project, server) = mirrored(move |nth, whole| {
        seen.fetch_add(1, Ordering::Relaxed);
        std::thread::sleep(Duration::from_millis(if nth == 0 { 5000 } else { 300 }));
        whole
    });
    project.tool("sdk lock").ok();
    let mut killed = project.tool("sdk fetch -q").spawn().unwrap();
    while started.load(Ordering::Relaxed) == 0 {
        std::thread::sleep(Duration::from_millis(10));
    }
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| project.tool("sdk fetch").ok());
        }
        killed.kill().unwrap();
    });
    killed.wait().unwrap();
    assert_eq!(downloads(&server).len(), 2);
    assert_eq!(cached_version(&project).as_str(), "1.10");
}

#[test]
fn a_damaged_cache_repairs_itself() {
    let (project, _server) = mirrored(|_, whole| whole);
    project.tool("sdk fetch").ok();
    for damage in [
        "rm prefixes/*/share/version",
        "printf 6.66 >$(echo prefixes/*/share/version)",
        "f=$(echo prefixes/*/share/version); touch -r $f then; printf 6.66 >$f; touch -r then $f",
        "rm -r packages/*/share prefixes",
    ] {
        project.sh(damage).current_dir(&project.cache).ok();
        project.tool("sdk fetch").ok();
        assert_eq!(cached_version(&project), "1.10", "{damage}");
    }
}

#[test]
fn gc_frees_only_what_the_matrix_no_longer_needs() {
    let (project, server) = mirrored(|_, whole| whole);
    project.tool("sdk fetch").ok();
    project.edit("matrix.toml", "'kit'", "'kit 1.9'").tool("sdk fetch").ok();
    project.tool("sdk gc --dry-run").ok().says("Would free");
    assert_eq!(cached_version(&project).len(), "1.91.10".len());
    assert!(project.tool("sdk gc --json").ok().json()["bytes"].as_u64().unwrap() > 200_000);
    assert_eq!(cached_version(&project), "1.9");
    server.take_log();
    project.tool("build --offline").ok();
    project.tool("sdk gc --all").ok();
    assert_eq!(snapshot(project.cache.join("packages")), "");
}

fn from_archive(members: &[(&str, &[u8])]) -> Project {
    let project = Project::bare();
    project.write("kit.tar", tar(members)).sh("gzip kit.tar").ok();
    project.c_matrix(fill(fixture!("sdk/archive.toml"), &[("sha256", &sha256(project.path("kit.tar.gz")))]));
    project
}

#[test]
fn an_archive_by_url_keeps_links_that_stay_inside() {
    let project = from_archive(&[
        ("kit-1/share/real", b"7"),
        ("kit-1/lib/link", b"->../share/real"),
        ("kit-1/share/version", b"->../lib/link"),
    ]);
    project.tool("sdk fetch").ok();
    assert_eq!(cached_version(&project), "7");
}

#[test]
fn an_entry_or_link_that_leads_outside_is_refused() {
    let cases: [&[(&str, &[u8])]; 5] = [
        &[("../../escaped", b"x")],
        &[("lib/link", b"->../../escaped")],
        &[("lib/link", b"->/nonexistent/escaped")],
        &[("up", b"->../.."), ("up/escaped", b"x")],
        &[("here", b"->."), ("lib/up", b"->../here/..")],
    ];
    for members in cases {
        let project = from_archive(members);
        project.tool("sdk fetch").fails(1).says("points outside its directory");
        assert!(!snapshot(project.cache.parent().unwrap()).contains("escaped"));
    }
}

#[test]
fn an_installed_toolkit_must_be_the_listed_version() {
    let project = Project::bare().with_toolkit();
    project.c_matrix(stand_ins::GPU_MATRIX.replace("\"toolkit\"", "\"${KIT}\""));
    project.tool("sdk fetch").fails(2).says("needs the environment variable KIT");
    project.tool("sdk fetch").env("KIT", project.path("toolkit")).ok();
    project.write("toolkit/version.txt", "CUDA Version 10.0.130\n");
    project
        .tool("sdk fetch")
        .env("KIT", project.path("toolkit"))
        .fails(2)
        .says("holds version 10.0.130, not CUDA 10.1");
    project.c_matrix(fixture!("sdk/unpackaged-cuda.toml")).tool("build").fails(1).says("set `path`");
}
