//! The checks that every built library must pass, known as the audit. Each returns what is wrong and how to fix it.
//!
//! Throughout, `name` is the library's file name, for messages. A variant is one build configuration, such as
//! `gpu-cu129`. Native GPU code is compiled for one architecture; PTX is compiled by the driver at run time.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Result, anyhow};

use super::remap::Remap;
use crate::elf::gpu::EmbeddedGpuCode;
use crate::elf::{Dynamic, VersionNeed, policy};
use crate::model::gpu::ComputeCapability;
use crate::plan::needs::GpuNeeds;
use crate::plan::platform::Platform;
use crate::plan::variant::Variant;
use crate::sys::error::{Diagnostic, Help};
use crate::sys::text;
use crate::sys::version::NumericVersion;

/// The flags of rustc, gcc and clang that target the build machine's own processor.
const NATIVE_CPU_FLAGS: [&str; 3] = ["target-cpu=native", "-march=native", "-mcpu=native"];
/// How many symbols or libraries a message lists.
const MAX_LISTED: usize = 12;
/// How many bytes of an embedded path a message shows.
const MAX_PATH_BYTES: usize = 160;

/// Fails if a flag builds for this machine's processor only, which cannot be detected in the library itself.
///
/// Each item may hold several flags, as `CFLAGS` does.
pub fn refuse_native_cpu<'a>(flags: impl IntoIterator<Item = &'a String>) -> Result<()> {
    for flag in flags.into_iter().flat_map(|text| text.split_whitespace()) {
        if NATIVE_CPU_FLAGS.iter().any(|native| flag.contains(native)) {
            let error = anyhow!("the audit failed: `{flag}` builds for this machine's processor alone");
            return Err(
                error.help("remove it, or name the features instead and list them in a variant's `cpu-features`")
            );
        }
    }
    Ok(())
}

/// Checks that a library exports exactly the `expected` symbols. Extra ones are reported only if none is missing.
pub fn wrong_exports(name: &str, found: &BTreeSet<String>, expected: &BTreeSet<String>) -> Option<Diagnostic> {
    if !expected.is_subset(found) {
        let message = format!("{name} does not export {}", short_list(expected.difference(found)));
        return Some(Diagnostic::new(message).help("define it with default visibility, or remove it from `exports`"));
    }
    if found != expected {
        let message =
            format!("{name} exports what `exports` does not list: {}", short_list(found.difference(expected)));
        return Some(Diagnostic::new(message).help("hide it, or build a static library, which xtask-dist then seals"));
    }
    None
}

/// Checks that a shared library is built for `platform`, needs no executable stack, and has only `$ORIGIN` RPATHs.
pub fn of_elf_headers(name: &str, library: &Dynamic, platform: Platform) -> Vec<Diagnostic> {
    let mut faults = Vec::new();
    if library.machine != platform.names().elf_machine {
        faults.push(Diagnostic::new(format!("{name} is not built for {platform}")).help("compile it with $CC"));
    }
    if library.executable_stack {
        let message = format!("{name} asks for an executable stack, which hardened systems and glibc 2.41 refuse");
        faults.push(Diagnostic::new(message).help(
            "give each assembly file a `.section .note.GNU-stack,\"\",%progbits`, and do not take the address of a \
             nested function",
        ));
    }
    let outside: Vec<&String> = library.search_paths.iter().filter(|dir| !starts_at_origin(dir)).collect();
    if !outside.is_empty() {
        let dirs = text::join(outside, ", ");
        let message = format!("{name} has a search path (RPATH) outside its own directory: {dirs}");
        faults.push(Diagnostic::new(message).help("link it with -rpath '$ORIGIN' alone"));
    }
    faults
}

/// Returns whether a search path is relative to the library's own directory.
fn starts_at_origin(search_path: &str) -> bool {
    search_path.starts_with("$ORIGIN") || search_path.starts_with("${ORIGIN}")
}

/// What a variant's libraries may expect of a host.
#[derive(Debug)]
pub struct Portability<'a> {
    pub platform: Platform,
    /// The oldest glibc on which the variant promises to run.
    pub glibc: &'a NumericVersion,
    /// The SONAMEs in `runtime-libs` and `host-libs`, which may be assumed present although not every Linux has them.
    pub declared: Vec<&'a str>,
}

impl Portability<'_> {
    /// Checks that a library needs no other libraries and no newer symbols than a host is expected to have.
    pub fn faults(&self, name: &str, library: &Dynamic) -> Vec<Diagnostic> {
        self.undeclared_libraries(name, library).into_iter().chain(self.too_new_symbols(name, library)).collect()
    }

    fn is_declared(&self, soname: &str) -> bool {
        self.declared.contains(&soname)
    }

    /// Reports the dependencies of `library` that are neither declared nor allowed by the manylinux policies.
    fn undeclared_libraries(&self, name: &str, library: &Dynamic) -> Option<Diagnostic> {
        let undeclared: Vec<&String> = library
            .needed
            .iter()
            .filter(|soname| !policy::is_everywhere(soname) && !self.is_declared(soname))
            .collect();
        if undeclared.is_empty() {
            return None;
        }
        let message = format!("{name} needs {}, which not every Linux has", short_list(undeclared));
        Some(Diagnostic::new(message).help(
            "link it statically, or declare it: in a value's `runtime-libs` if the SDK has it, or in `host-libs` of \
             [core] if users install it",
        ))
    }

    /// Reports the symbols that `library` needs from system libraries, and that a host with `self.glibc` may lack.
    ///
    /// Symbols of a declared library are exempt.
    fn too_new_symbols(&self, name: &str, library: &Dynamic) -> Option<Diagnostic> {
        let mut symbols = Vec::new();
        for need in policy::too_new(library, self.glibc) {
            if !self.is_declared(&need.library) {
                symbols.extend(versioned_symbols(need));
            }
        }
        if symbols.is_empty() {
            return None;
        }
        let glibc = self.glibc;
        let message = format!("{name} needs symbols that a system with glibc {glibc} lacks: {}", short_list(symbols));
        Some(Diagnostic::new(message).help(format!(
            "build with $CFLAGS and $LDFLAGS, link libstdc++ statically, or raise `glibc` in [variants.platform.{}]",
            self.platform
        )))
    }
}

/// Formats each symbol of `need` like `getrandom@GLIBC_2.25`. With no symbols, returns just the version's name.
fn versioned_symbols(need: &VersionNeed) -> Vec<String> {
    if need.symbols.is_empty() {
        return vec![need.name.clone()];
    }
    need.symbols.iter().map(|symbol| format!("{symbol}@{}", need.name)).collect()
}

/// Checks that a library's `bytes` contain none of the directories that the compilers were told to rename.
pub fn embedded_path(name: &str, bytes: &[u8], remaps: &[Remap]) -> Option<Diagnostic> {
    let message = format!("{name} contains a path of the build machine: {}", find_build_path(bytes, remaps)?);
    Some(Diagnostic::new(message).help("do not embed an absolute path, such as env!(\"OUT_DIR\")"))
}

/// Returns one path in `bytes` that starts with a directory of `remaps`, cut at a control character or a length limit.
pub fn find_build_path(bytes: &[u8], remaps: &[Remap]) -> Option<String> {
    // Skip a directory right below the root, such as /src or /app: it occurs in too many unrelated strings.
    let mut dirs = remaps.iter().map(|remap| &remap.dir).filter(|dir| dir.components().count() > 2);
    let start = dirs.find_map(|dir| memchr::memmem::find(bytes, dir.as_os_str().as_encoded_bytes()))?;
    let text: Vec<u8> = bytes[start..].iter().copied().take(MAX_PATH_BYTES).take_while(|byte| *byte >= b' ').collect();
    Some(String::from_utf8_lossy(&text).into_owned())
}

/// Checks that a library has code for every GPU that its variant claims, and no PTX too new for the variant's driver.
pub fn of_gpu_code(name: &str, code: &EmbeddedGpuCode, variant: &Variant) -> Vec<Diagnostic> {
    let Some(claim) = &variant.needs.gpu else { return Vec::new() };
    // A library with no GPU code of its own only calls the SDK's.
    if code.is_empty() {
        return Vec::new();
    }
    let mut faults = Vec::new();
    let missing = missing_gpu_code(code, claim);
    if !missing.is_empty() {
        let present = format!("native code: {}; PTX: {}", arch_list(&code.native), arch_list(&code.ptx));
        let fault = Diagnostic::new(format!("{name} lacks {} (it has {present})", missing.join(", ")));
        faults
            .push(fault.help("compile for each of $CUDAARCHS, or set `archs` and `gpu-code` to what the core builds"));
    }
    if let Some(version) = &code.ptx_version
        && let Some(limit) = &variant.settings.ptx_limit
        && *version > limit.version
    {
        let toolkit = limit.set_by.title();
        let message =
            format!("{name} has PTX of version {version}, and the driver of {toolkit} reads up to {}", limit.version);
        faults.push(Diagnostic::new(message).help("compile it with the toolkit in $CUDA_PATH"));
    }
    faults
}

/// Describes each kind of code that `claim` calls for and `code` does not have.
fn missing_gpu_code(code: &EmbeddedGpuCode, claim: &GpuNeeds) -> Vec<String> {
    let mut missing = Vec::new();
    for &gpu in &claim.native {
        // Native code for compute capability X.y runs on X.z if z is at least y.
        if !code.native.iter().any(|&arch| ComputeCapability(arch).runs_on(gpu)) {
            missing.push(format!("native code for sm_{}", gpu.0));
        }
    }
    // PTX runs on its own architecture and on every newer one.
    if let Some(gpu) = claim.ptx
        && !code.ptx.iter().any(|&arch| arch <= gpu.0)
    {
        missing.push(format!("PTX for sm_{}", gpu.0));
    }
    missing
}

/// Formats architectures like `sm_75, sm_80`, or as `none`.
fn arch_list(archs: &BTreeSet<u32>) -> String {
    if archs.is_empty() {
        return "none".to_owned();
    }
    text::join(archs.iter().map(|arch| format!("sm_{arch}")), ", ")
}

/// Joins the first few items with commas, and says how many more there are.
fn short_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<T> = items.into_iter().collect();
    let listed = text::join(items.iter().take(MAX_LISTED), ", ");
    if items.len() > MAX_LISTED { format!("{listed} and {} more", items.len() - MAX_LISTED) } else { listed }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings<C: FromIterator<String>>(words: &str) -> C {
        words.split_whitespace().map(str::to_owned).collect()
    }

    fn messages(faults: impl IntoIterator<Item = Diagnostic>) -> Vec<String> {
        faults.into_iter().map(|fault| fault.message).collect()
    }

    #[test]
    fn a_native_cpu_flag_is_found_among_other_flags() {
        let error = refuse_native_cpu(&["-O2 -march=native -g".to_owned()]).unwrap_err();
        assert!(error.to_string().contains("`-march=native`"));
        assert!(refuse_native_cpu(&["-Ctarget-cpu=native".to_owned()]).is_err());
        assert!(refuse_native_cpu(&["-march=haswell -mtune=native".to_owned()]).is_ok());
    }

    #[test]
    fn exports_must_match_exactly() {
        let faults = |found| messages(wrong_exports("lib.so", &strings(found), &strings("a b")));
        assert!(faults("a b").is_empty());
        assert_eq!(faults("a c"), ["lib.so does not export b"]);
        assert_eq!(faults("a b c"), ["lib.so exports what `exports` does not list: c"]);
    }

    #[test]
    fn every_fault_in_the_headers_is_reported_with_help() {
        let search_paths = strings("$ORIGIN/../lib /opt/kit ${ORIGIN}");
        let library = Dynamic { machine: 183, executable_stack: true, search_paths, ..Dynamic::default() };
        let faults = of_elf_headers("lib.so", &library, Platform::LinuxX86_64);
        assert_eq!(faults.len(), 3);
        assert!(faults.iter().all(|fault| fault.help.len() == 1));
        assert!(faults[2].message.ends_with("directory: /opt/kit"));

        let sound = Dynamic { machine: 183, ..Dynamic::default() };
        assert!(of_elf_headers("lib.so", &sound, Platform::LinuxAarch64).is_empty());
    }

    #[test]
    fn a_library_may_need_only_what_is_everywhere_or_declared() {
        let need = |library: &str, name: &str, symbols| VersionNeed {
            library: library.to_owned(),
            name: name.to_owned(),
            symbols: strings(symbols),
        };
        let library = Dynamic {
            needed: strings("libc.so.6 libstdc++.so.6 libcudart.so.10 libextra.so.3"),
            versions: vec![
                need("libc.so.6", "GLIBC_2.14", "memcpy"),
                need("libc.so.6", "GLIBC_2.25", "getrandom"),
                need("libstdc++.so.6", "GLIBCXX_3.4.30", ""),
            ],
            ..Dynamic::default()
        };
        let glibc = NumericVersion::new(&[2, 17]);
        let declared = vec!["libcudart.so.10", "libstdc++.so.6"];
        let portability = Portability { platform: Platform::LinuxX86_64, glibc: &glibc, declared };
        assert_eq!(
            messages(portability.faults("lib.so", &library)),
            [
                "lib.so needs libextra.so.3, which not every Linux has",
                "lib.so needs symbols that a system with glibc 2.17 lacks: getrandom@GLIBC_2.25"
            ]
        );
    }

    #[test]
    fn a_build_path_is_shown_to_its_end_unless_it_is_too_short_to_tell() {
        let remaps = [
            Remap { dir: "/app".into(), name: "/src".into() },
            Remap { dir: "/home/me".into(), name: "/cargo".into() },
        ];
        assert_eq!(find_build_path(b"\0/app/x\0at /home/me/a.rs\0more", &remaps).unwrap(), "/home/me/a.rs");
        assert_eq!(find_build_path(b"text/application", &remaps), None);
    }

    #[test]
    fn gpu_code_for_an_older_architecture_counts_only_where_it_runs() {
        let claim = GpuNeeds {
            native: vec![ComputeCapability(61), ComputeCapability(70)],
            ptx: Some(ComputeCapability(70)),
            newest: None,
            native_driver: NumericVersion::new(&[418]),
            ptx_driver: NumericVersion::new(&[418]),
        };
        let code =
            |native: [u32; 2], ptx| EmbeddedGpuCode { native: native.into(), ptx: [ptx].into(), ptx_version: None };
        assert!(missing_gpu_code(&code([60, 70], 60), &claim).is_empty());
        assert_eq!(missing_gpu_code(&code([60, 75], 75), &claim), ["native code for sm_70", "PTX for sm_70"]);
    }

    #[test]
    fn a_long_list_is_cut_after_twelve_items() {
        assert_eq!(short_list(1..=14), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 and 2 more");
        assert!(short_list(1..=12).ends_with("11, 12"));
    }
}
