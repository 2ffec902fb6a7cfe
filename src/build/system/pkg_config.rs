//! Chooses and corrects the pkg-config files that a variant's build sees.
//!
//! A build must not find a library that happens to be installed here, and that its users may lack. Many crates then
//! compile a copy of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::Entry;
use crate::plan::platform::Platform;
use crate::sdk::installed::Sdk;
use crate::sys::{disk_cache, file_digest, files, process};

/// A pkg-config file.
#[derive(Debug)]
struct Package {
    text: String,
    /// Its variables and its fields, such as `libdir` and `Libs`, with the variables in them expanded.
    values: BTreeMap<String, String>,
}

impl Package {
    fn read(path: &Path) -> Option<Self> {
        let dir = path.parent()?.to_string_lossy();
        Some(Self::parse(&String::from_utf8_lossy(&fs_err::read(path).ok()?).replace("${pcfiledir}", &dir)))
    }

    fn parse(text: &str) -> Self {
        let mut values: BTreeMap<String, String> = BTreeMap::new();
        for (name, written) in text.lines().filter_map(|line| line.split_once(['=', ':'])) {
            let mut value = written.trim().to_owned();
            for (variable, replacement) in values.iter().filter(|_| written.contains("${")) {
                value = value.replace(&format!("${{{variable}}}"), replacement);
            }
            values.insert(name.trim().to_owned(), value);
        }
        Self { text: text.to_owned(), values }
    }

    fn value(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    /// Returns the names of the libraries that it links, without `-l`.
    fn libraries(&self) -> Vec<&str> {
        self.value("Libs").split_whitespace().filter_map(|flag| flag.strip_prefix("-l")).collect()
    }

    /// Returns the words of a field that names other packages. Some are operators and versions.
    fn required(&self, field: &str) -> impl Iterator<Item = &str> {
        self.value(field).split([' ', ',', '\t'])
    }

    /// Returns whether linking it makes a library need only those that are among `sonames`.
    fn needs_only(&self, sonames: &[&str]) -> bool {
        let libdir = Path::new(self.value("libdir"));
        self.libraries().iter().all(|name| {
            let has = |extension: &str| libdir.join(format!("lib{name}.{extension}")).exists();
            let mut endings = sonames.iter().filter_map(|soname| soname.strip_prefix("lib")?.strip_prefix(name));
            (has("a") && !has("so")) || endings.any(|ending| !ending.starts_with(|c: char| c.is_alphabetic()))
        })
    }
}

/// Reads the packages of this machine, by their names. There are none if it has no pkg-config.
fn host_packages() -> Result<BTreeMap<String, Package>> {
    let mut packages = BTreeMap::new();
    let Some(program) = process::find("pkg-config") else { return Ok(packages) };
    let key = ("pkg-config path", file_digest::of_program(&program));
    let ask = || Ok(process::capture(Command::new(&program).args(["--variable=pc_path", "pkg-config"]))?.stdout);
    for dir in std::env::split_paths(disk_cache::get_or_compute::<String>(&key, ask)?.trim()) {
        for (name, package) in packages_in(&dir)? {
            packages.entry(name).or_insert(package);
        }
    }
    Ok(packages)
}

/// Returns the SONAMEs of a package of this machine, and of those that it requires.
pub fn sonames_of_package(name: &str, host: Platform) -> Vec<String> {
    let packages = host_packages().unwrap_or_default();
    let Some(package) = packages.get(name) else { return Vec::new() };
    let required = package.required("Requires").filter_map(|name| packages.get(name));
    let names: Vec<&str> = [package].into_iter().chain(required).flat_map(Package::libraries).collect();
    super::sonames_of_libraries(&names, host)
}

fn packages_in(dir: &Path) -> Result<Vec<(String, Package)>> {
    let read = |path: &PathBuf| Some((files::name(path).strip_suffix(".pc")?.to_owned(), Package::read(path)?));
    Ok(files::children(dir)?.iter().filter_map(read).collect())
}

/// Returns the files of this machine's packages that need only `sonames`, and of the packages that those require.
///
/// They name the directory `headers` in place of `/usr/include`, which also has this machine's glibc.
pub(super) fn of_host(sonames: &[&str], headers: &Path) -> Result<BTreeMap<PathBuf, Entry>> {
    let packages = host_packages()?;
    let mut entries = BTreeMap::new();
    for name in shown(&packages, sonames) {
        let package = &packages[name];
        let mut text = String::new();
        for line in package.text.lines() {
            if line.starts_with("includedir") && package.value("includedir") == "/usr/include" {
                text += &format!("includedir={}\n", escape(headers));
            } else {
                text += &format!("{line}\n");
            }
        }
        entries.insert(format!("{name}.pc").into(), Entry::Text(text));
    }
    Ok(entries)
}

/// Returns the names of the `packages` that a build may see.
fn shown<'a>(packages: &'a BTreeMap<String, Package>, sonames: &[&str]) -> BTreeSet<&'a String> {
    let allowed = || packages.iter().filter(|(_, package)| package.needs_only(sonames));
    let mut shown: BTreeSet<&String> = allowed().map(|(name, _)| name).collect();
    // A package without libraries may only stand for others, which must be declared themselves.
    let mut pending: Vec<&Package> = allowed().map(|(_, package)| package).collect();
    pending.retain(|package| !package.libraries().is_empty());
    while let Some(package) = pending.pop() {
        let required = package.required("Requires").chain(package.required("Requires.private"));
        for (name, package) in required.filter_map(|name| packages.get_key_value(name)) {
            if shown.insert(name) {
                pending.push(package);
            }
        }
    }
    shown
}

/// Returns the files of the SDK's packages. A conda package names the directory that it was built in as its prefix.
pub(super) fn of_sdk(sdk: &Sdk) -> Result<BTreeMap<PathBuf, Entry>> {
    let mut entries = BTreeMap::new();
    for root in sdk.roots() {
        let lib_dirs = sdk.lib_dirs().into_iter().filter(|dir| dir.starts_with(root));
        for dir in lib_dirs.chain([root.join("share")]) {
            for (name, package) in packages_in(&dir.join("pkgconfig"))? {
                let prefix = Path::new(package.value("prefix"));
                let text = if prefix.is_absolute() && !prefix.exists() {
                    package.text.replace(package.value("prefix"), &escape(root))
                } else {
                    package.text
                };
                entries.entry(format!("{name}.pc").into()).or_insert(Entry::Text(text));
            }
        }
    }
    Ok(entries)
}

/// Writes a path so that pkg-config keeps it as one word.
fn escape(path: &Path) -> String {
    let mut escaped = String::new();
    for character in path.to_string_lossy().chars() {
        if " \t\\'\"#".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::text;

    fn shown_with(sonames: &[&str]) -> String {
        let files = [
            ("curl", "name=curl\nLibs: -l${name}\nRequires.private: http2 >= 1.0"),
            ("http2", "Libs: -L/usr/lib -lhttp2"),
            ("png", "Libs: -lpng -lm"),
            ("ssl", "Libs: -lssl"),
            ("umbrella", "Requires: ssl"),
        ];
        let packages = files.into_iter().map(|(name, text)| (name.to_owned(), Package::parse(text))).collect();
        text::join(shown(&packages, sonames), " ")
    }

    #[test]
    fn a_package_is_shown_if_its_libraries_are_declared_or_a_declared_one_requires_it() {
        assert_eq!(shown_with(&["libsslx.so.1"]), "umbrella");
        assert_eq!(shown_with(&["libcurl.so.4"]), "curl http2 umbrella");
        assert_eq!(shown_with(&["libpng16.so.16", "libm.so.6", "libssl.so.3"]), "png ssl umbrella");
    }
}
