//! What every Linux with a given glibc can be assumed to have, as the manylinux policies define it.
//!
//! A symbol version, such as `GLIBCXX_3.4.21`, consists of a family (`GLIBCXX`) and usually a number.

use super::dynamic::{Dynamic, VersionNeed};
use crate::sys::version::NumericVersion;

/// ELF's number for 64-bit Arm.
const MACHINE_AARCH64: u16 = 183;
/// The glibc that introduced symbol versions without a number, the first of which is `GLIBC_ABI_DT_RELR`.
const GLIBC_WITH_UNNUMBERED_VERSIONS: &[u64] = &[2, 36];

/// The libraries that are part of glibc, except for the dynamic loader.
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

/// The libraries outside glibc that the policies allow a file to need.
const OTHER_SYSTEM_LIBRARIES: [&str; 14] = [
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

/// One manylinux policy: a glibc, and the newest symbol version of each other family that comes with it.
#[derive(Debug)]
struct Manylinux {
    glibc: &'static [u64],
    /// The newest `GLIBC_` version that this glibc has on 64-bit Arm.
    glibc_on_arm: &'static [u64],
    glibcxx: &'static [u64],
    cxxabi: &'static [u64],
    gcc: &'static [u64],
    gcc_on_arm: &'static [u64],
    zlib: &'static [u64],
}

/// The policies, oldest first.
static POLICIES: [Manylinux; 2] = [
    Manylinux {
        glibc: &[2, 17],
        // The first glibc for Arm had some symbols of 2.18 backported.
        glibc_on_arm: &[2, 18],
        glibcxx: &[3, 4, 19],
        cxxabi: &[1, 3, 7],
        gcc: &[4, 8, 0],
        gcc_on_arm: &[4, 7],
        zlib: &[1, 2, 5, 2],
    },
    Manylinux {
        glibc: &[2, 28],
        glibc_on_arm: &[2, 28],
        glibcxx: &[3, 4, 24],
        cxxabi: &[1, 3, 11],
        gcc: &[7, 0, 0],
        gcc_on_arm: &[7, 0, 0],
        zlib: &[1, 2, 9],
    },
];

/// Returns whether a library is part of glibc, which includes the dynamic loader.
pub fn is_glibc(library: &str) -> bool {
    GLIBC.contains(&library) || library.starts_with("ld-linux")
}

/// Returns whether every Linux can be assumed to have a library, so that no package needs to ship it.
pub fn is_everywhere(library: &str) -> bool {
    is_glibc(library) || OTHER_SYSTEM_LIBRARIES.contains(&library)
}

/// Lists the symbol versions that `file` needs from system libraries, and that a system with `glibc` may lack.
pub fn too_new<'a>(file: &'a Dynamic, glibc: &NumericVersion) -> Vec<&'a VersionNeed> {
    let system_needs = file.versions.iter().filter(|need| is_everywhere(&need.library));
    system_needs.filter(|need| is_too_new(&need.name, file.machine, glibc)).collect()
}

/// Returns the oldest policy's glibc whose symbol versions suffice for all `files`, but at most `promised`.
pub fn floor(files: &[&Dynamic], promised: &NumericVersion) -> NumericVersion {
    for policy in &POLICIES {
        let glibc = NumericVersion::new(policy.glibc);
        if glibc < *promised && files.iter().all(|file| too_new(file, &glibc).is_empty()) {
            return glibc;
        }
    }
    promised.clone()
}

/// Returns whether a system with `glibc` may lack a symbol version such as `GLIBCXX_3.4.21`.
fn is_too_new(symbol_version: &str, machine: u16, glibc: &NumericVersion) -> bool {
    let Some((family, suffix)) = symbol_version.split_once('_') else { return false };
    match suffix.parse::<NumericVersion>() {
        Ok(version) => newest_allowed(family, machine, glibc).is_some_and(|limit| version > limit),
        // `GLIBC_PRIVATE` is never portable. Any other version without a number needs `GLIBC_WITH_UNNUMBERED_VERSIONS`.
        Err(_) if family == "GLIBC" => {
            suffix == "PRIVATE" || *glibc < NumericVersion::new(GLIBC_WITH_UNNUMBERED_VERSIONS)
        }
        Err(_) => false,
    }
}

/// Returns the newest version of `family` that a system with `glibc` is sure to have, or `None` for no limit.
fn newest_allowed(family: &str, machine: u16, glibc: &NumericVersion) -> Option<NumericVersion> {
    let policy = policy_for(glibc);
    let is_arm = machine == MACHINE_AARCH64;
    match family {
        "GLIBC" if is_arm => Some(glibc.clone().max(NumericVersion::new(policy.glibc_on_arm))),
        "GLIBC" => Some(glibc.clone()),
        "GLIBCXX" => Some(NumericVersion::new(policy.glibcxx)),
        "CXXABI" => Some(NumericVersion::new(policy.cxxabi)),
        "GCC" if is_arm => Some(NumericVersion::new(policy.gcc_on_arm)),
        "GCC" => Some(NumericVersion::new(policy.gcc)),
        "ZLIB" => Some(NumericVersion::new(policy.zlib)),
        _ => None,
    }
}

/// Returns the newest policy whose glibc is not newer than `glibc`, or else the oldest policy.
fn policy_for(glibc: &NumericVersion) -> &'static Manylinux {
    POLICIES.iter().rfind(|policy| NumericVersion::new(policy.glibc) <= *glibc).unwrap_or(&POLICIES[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    const X86_64: u16 = 62;
    const AARCH64: u16 = 183;

    fn needing(machine: u16, library: &str, version: &str) -> Dynamic {
        let need = VersionNeed { library: library.to_owned(), name: version.to_owned(), symbols: Vec::new() };
        Dynamic { machine, versions: vec![need], ..Dynamic::default() }
    }

    fn allows(glibc: &str, machine: u16, version: &str) -> bool {
        too_new(&needing(machine, "libc.so.6", version), &glibc.parse().unwrap()).is_empty()
    }

    #[test]
    fn each_family_is_allowed_up_to_its_limit() {
        for (glibc, machine, newest_allowed, first_refused) in [
            ("2.17", X86_64, "GLIBC_2.17", "GLIBC_2.18"),
            ("2.17", X86_64, "GLIBCXX_3.4.19", "GLIBCXX_3.4.20"),
            ("2.17", X86_64, "CXXABI_1.3.7", "CXXABI_1.3.8"),
            ("2.17", X86_64, "GCC_4.8.0", "GCC_7.0.0"),
            ("2.17", X86_64, "ZLIB_1.2.5.2", "ZLIB_1.2.7.1"),
            ("2.17", AARCH64, "GLIBC_2.18", "GLIBC_2.22"),
            ("2.17", AARCH64, "GCC_4.7.0", "GCC_4.8.0"),
            ("2.28", X86_64, "GLIBC_2.28", "GLIBC_2.29"),
            ("2.28", X86_64, "GLIBCXX_3.4.24", "GLIBCXX_3.4.25"),
            ("2.28", X86_64, "CXXABI_1.3.11", "CXXABI_1.3.12"),
            ("2.28", X86_64, "ZLIB_1.2.9", "ZLIB_1.2.12"),
            ("2.28", AARCH64, "GLIBC_2.28", "GLIBC_2.29"),
            ("2.28", AARCH64, "GCC_7.0.0", "GCC_11.0"),
            // A glibc without a policy of its own takes the other limits from the one before it, or from the first.
            ("2.24", X86_64, "GLIBC_2.24", "GLIBC_2.25"),
            ("2.24", X86_64, "GLIBCXX_3.4.19", "GLIBCXX_3.4.20"),
            ("2.12", X86_64, "GLIBC_2.9", "GLIBC_2.14"),
        ] {
            assert!(allows(glibc, machine, newest_allowed), "{newest_allowed} with {glibc}");
            assert!(!allows(glibc, machine, first_refused), "{first_refused} with {glibc}");
        }
    }

    #[test]
    fn versions_without_a_number_are_judged_only_for_glibc() {
        assert!(!allows("2.35", X86_64, "GLIBC_ABI_DT_RELR"));
        assert!(allows("2.36", X86_64, "GLIBC_ABI_DT_RELR"));
        assert!(!allows("2.40", X86_64, "GLIBC_PRIVATE"));
        assert!(allows("2.17", X86_64, "CXXABI_TM_1"));
    }

    #[test]
    fn unknown_families_and_shipped_libraries_have_no_limit() {
        assert!(allows("2.17", X86_64, "LIBATOMIC_9.9"));
        assert!(too_new(&needing(X86_64, "libgomp.so.1", "GCC_99.0"), &"2.17".parse().unwrap()).is_empty());
    }

    #[test]
    fn the_floor_is_the_oldest_policy_that_every_file_satisfies() {
        let old = needing(X86_64, "libc.so.6", "GLIBC_2.14");
        let newer = needing(X86_64, "libstdc++.so.6", "GLIBCXX_3.4.21");
        let newest = needing(X86_64, "libc.so.6", "GLIBC_2.33");
        let floor_of = |files: &[&Dynamic], promised: &str| floor(files, &promised.parse().unwrap()).to_string();
        assert_eq!(floor_of(&[&old], "2.34"), "2.17");
        assert_eq!(floor_of(&[&old, &newer], "2.34"), "2.28");
        assert_eq!(floor_of(&[&old, &newest], "2.34"), "2.34");
        assert_eq!(floor_of(&[&old], "2.14"), "2.14");
    }

    #[test]
    fn system_libraries_are_known_by_their_soname() {
        assert!(is_glibc("libm.so.6") && is_glibc("ld-linux-aarch64.so.1"));
        assert!(is_everywhere("libstdc++.so.6") && !is_glibc("libstdc++.so.6"));
        assert!(!is_everywhere("libgomp.so.1") && !is_everywhere("libz.so"));
    }
}
