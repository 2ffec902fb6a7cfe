//! What every Linux with a given glibc can be assumed to have, as the manylinux policies define it.

use super::{Dynamic, VersionNeed};
use crate::sys::version::NumericVersion;

const EM_AARCH64: u16 = 183;

/// The libraries of glibc itself that others link to.
pub const GLIBC: [&str; 9] = [
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
    "libresolv.so.2",
    "libnsl.so.1",
    "libanl.so.1",
];

const OTHERS: [&str; 14] = [
    "libgcc_s.so.1",
    "libstdc++.so.6",
    "libatomic.so.1",
    "libz.so.1",
    "libexpat.so.1",
    "libGL.so.1",
    "libX11.so.6",
    "libXext.so.6",
    "libXrender.so.1",
    "libICE.so.6",
    "libSM.so.6",
    "libglib-2.0.so.0",
    "libgobject-2.0.so.0",
    "libgthread-2.0.so.0",
];

const FAMILIES: [&str; 4] = ["GLIBCXX", "CXXABI", "GCC", "ZLIB"];

/// For each glibc, oldest first, the newest version of each of `FAMILIES`.
const POLICIES: [(&str, [&str; 4]); 2] =
    [("2.17", ["3.4.19", "1.3.7", "4.8.0", "1.2.5.2"]), ("2.28", ["3.4.24", "1.3.11", "7.0.0", "1.2.9"])];

pub fn is_glibc(library: &str) -> bool {
    GLIBC.contains(&library) || library.starts_with("ld-linux")
}

pub fn is_everywhere(library: &str) -> bool {
    is_glibc(library) || OTHERS.contains(&library)
}

/// The symbol versions of `file` that a system with `glibc` may lack.
pub fn too_new<'a>(file: &'a Dynamic, glibc: &NumericVersion) -> Vec<&'a VersionNeed> {
    let policy = POLICIES.iter().rfind(|(floor, _)| floor.parse::<NumericVersion>().is_ok_and(|floor| floor <= *glibc));
    let (floor, limits) = policy.unwrap_or(&POLICIES[0]);
    let limit = |family: &str| match (family, *floor, file.machine) {
        // The first glibc for Arm carried some 2.18 symbols back.
        ("GLIBC", "2.17", EM_AARCH64) => Some(glibc.clone().max(NumericVersion::new(&[2, 18]))),
        ("GLIBC", ..) => Some(glibc.clone()),
        ("GCC", "2.17", EM_AARCH64) => Some(NumericVersion::new(&[4, 7])),
        _ => limits[FAMILIES.iter().position(|known| *known == family)?].parse().ok(),
    };
    let is_too_new = |need: &&VersionNeed| {
        let Some((family, version)) = need.name.split_once('_') else { return false };
        match (version.parse::<NumericVersion>(), limit(family)) {
            (Ok(version), Some(limit)) => version > limit,
            // A marker such as GLIBC_ABI_DT_RELR, which came with 2.36.
            (Err(_), Some(_)) => family == "GLIBC" && (version == "PRIVATE" || *glibc < NumericVersion::new(&[2, 36])),
            (_, None) => false,
        }
    };
    file.versions.iter().filter(|need| is_everywhere(&need.library)).filter(is_too_new).collect()
}

/// The oldest policy that all of `files` keep, or else `promised`.
pub fn floor(files: &[&Dynamic], promised: &NumericVersion) -> NumericVersion {
    let older =
        POLICIES.iter().filter_map(|(glibc, _)| glibc.parse::<NumericVersion>().ok()).filter(|glibc| glibc < promised);
    older.into_iter().find(|glibc| files.iter().all(|file| too_new(file, glibc).is_empty())).unwrap_or(promised.clone())
}
