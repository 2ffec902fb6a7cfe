//! Shows a build the headers of this machine's libraries, without those that would clash with the sysroot's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Entry, multiarch};
use crate::plan::platform::Platform;
use crate::sys::files;

/// The headers of the C++ library, and those that a newer glibc has added at the top level.
const NOT_SHOWN: [&str; 6] = ["c++", "features-time64.h", "finclude", "stdbit.h", "stdckdint.h", "threads.h"];

/// Returns this machine's directories of headers, in the order in which its compiler searches them.
pub fn dirs(host: Platform) -> [PathBuf; 3] {
    ["/usr/local/include".into(), Path::new("/usr/include").join(multiarch(host)), "/usr/include".into()]
}

/// Returns links to the headers of this machine that the `sysroot` has nothing in place of.
pub(super) fn links(sysroot: &Path, host: Platform) -> Result<BTreeMap<PathBuf, Entry>> {
    let multiarch = multiarch(host);
    let mut links = BTreeMap::new();
    for (name, paths) in by_name(&dirs(host))? {
        let is_replaced = sysroot.join("usr/include").join(&name).exists();
        if !is_replaced && name != multiarch && !NOT_SHOWN.contains(&name.as_str()) {
            add_links(name.into(), paths, &mut links)?;
        }
    }
    Ok(links)
}

/// Returns links to the directories in which Debian keeps each Python's `pyconfig.h` for the `platform`.
pub(super) fn of_python(platform: Platform) -> Result<BTreeMap<PathBuf, Entry>> {
    let multiarch = PathBuf::from(multiarch(platform));
    let mut dirs = files::children(&Path::new("/usr/include").join(&multiarch))?;
    dirs.retain(|dir| dir.join("pyconfig.h").is_file());
    Ok(dirs.into_iter().map(|dir| (multiarch.join(files::name(&dir)), Entry::Link(dir))).collect())
}

/// Lists what is in each of `dirs`, by its name.
fn by_name(dirs: &[PathBuf]) -> Result<BTreeMap<String, Vec<PathBuf>>> {
    let mut found: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    for dir in dirs {
        for path in files::children(dir)? {
            found.entry(files::name(&path)).or_default().push(path);
        }
    }
    Ok(found)
}

/// Links `name` to the first of `paths` or, if they are directories, to what is in all of them.
fn add_links(name: PathBuf, mut paths: Vec<PathBuf>, links: &mut BTreeMap<PathBuf, Entry>) -> Result<()> {
    if paths.len() > 1 && paths.iter().all(|path| path.is_dir() && !path.is_symlink()) {
        for (below, paths) in by_name(&paths)? {
            add_links(name.join(below), paths, links)?;
        }
    } else {
        links.insert(name, Entry::Link(paths.swap_remove(0)));
    }
    Ok(())
}
