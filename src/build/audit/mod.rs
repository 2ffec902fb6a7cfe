//! Audits a variant's built libraries: checks that they would work on every machine that the variant claims to support.
//!
//! This file reads the libraries, and gathers what the checks in the other files find. Run-time libraries are the SDK's
//! shared libraries that are loaded together with the built one.

pub mod cpu;
mod faults;
pub mod imports;
mod paths;
mod portability;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::faults::starts_at_origin;
use self::imports::Undefined;
use self::paths::Harmless;
use super::declarations::Declared;
use super::exports;
use super::install::StagedLibraries;
use super::job::Job;
use super::link::Linked;
use super::runtime::RuntimeFile;
use super::toolchain::Toolchain;
use crate::elf::gpu::EmbeddedGpuCode;
use crate::elf::objects::{self, ObjectFile};
use crate::elf::{Dynamic, policy, producers};
use crate::model::check::Check;
use crate::project::core::Builder;
use crate::stage::{Audit, Profile};
use crate::sys::error::Diagnostic;
use crate::sys::{files, process, progress, text};

/// Everything that is audited.
#[derive(Debug)]
pub struct Subject<'a> {
    pub job: &'a Job<'a>,
    pub toolchain: &'a Toolchain,
    pub libraries: &'a StagedLibraries,
    /// The shared library before it was stripped.
    pub unstripped: &'a Path,
    /// How the libraries were linked, unless the build produced only a shared one.
    pub linked: Option<&'a Linked>,
    pub declared: &'a Declared,
    pub runtime_files: &'a [RuntimeFile],
    /// The directories of the dependencies that are not the project's own, and of what they built.
    pub dependency_dirs: &'a [PathBuf],
    pub scratch: &'a Path,
}

/// The faults that have been found so far, without those that the matrix waives.
#[derive(Debug)]
pub struct Report<'a> {
    job: &'a Job<'a>,
    faults: Vec<Diagnostic>,
    failed_checks: BTreeSet<Check>,
}

impl<'a> Report<'a> {
    pub fn new(job: &'a Job<'a>) -> Self {
        Self { job, faults: Vec::new(), failed_checks: BTreeSet::new() }
    }

    /// Adds the `faults` that a check has found.
    pub fn add(&mut self, check: Check, faults: impl IntoIterator<Item = Diagnostic>) {
        for fault in faults {
            if self.job.waives(check) {
                progress::status("Waiving", format!("{check} for {}: {}", self.job.variant.name, fault.message));
            } else {
                self.faults.push(fault);
                self.failed_checks.insert(check);
            }
        }
    }

    /// Warns of what a check cannot judge, or what does not keep the library from working.
    fn warn(&self, check: Check, doubt: &str) {
        if !self.job.waives(check) {
            let name = &self.job.variant.name;
            progress::warn(format!("{name}: {doubt}. If that is as it should be, add `{check}` to `waive` in [core]"));
        }
    }

    /// Fails with all the faults, if there are any.
    pub fn finish(self) -> Result<()> {
        if self.faults.is_empty() {
            return Ok(());
        }
        let mut error = Diagnostic::list("the audit failed:", self.faults);
        if !self.failed_checks.is_empty() {
            let checks = text::toml_list(self.job.waived().into_iter().chain(self.failed_checks));
            error = error.help(format!("if you know that this cannot harm a user, set `waive = {checks}` in [core]"));
        }
        Err(error.into())
    }
}

/// Checks the built libraries, and returns the facts about them that `stage.json` records.
///
/// All faults are reported in one error, except that an `exports` pattern that matches nothing fails at once.
pub fn audit(subject: &Subject<'_>) -> Result<Audit> {
    let Subject { job, libraries, runtime_files, .. } = *subject;
    let variant = job.variant;
    let library = &libraries.dynamic;
    let soname = files::name(&libraries.shared);
    let mut report = Report::new(job);

    let exports = check_exports(subject, &soname, &mut report)?;
    report.faults.extend(faults::wrong_machine(&soname, library, variant.platform));
    report.add(Check::ExecutableStack, faults::executable_stack(&soname, library));
    report.add(Check::SearchPath, faults::outside_search_path(&soname, library));
    report.add(Check::UnwindTables, faults::lost_unwind_table(&soname, library));
    report.add(Check::StaticTls, faults::static_tls(&soname, library, is_crate(job)));
    portability::check(job, &soname, library, runtime_files, &mut report);
    let undefined = imports::undefined(job, library, runtime_files, search_dirs(subject))?;
    check_imports(subject, &soname, &undefined, &mut report)?;
    check_cpu_features(subject, &mut report)?;
    if job.options.profile == Profile::Release {
        check_paths(subject, &mut report)?;
    }
    let gpu_code = EmbeddedGpuCode::scan(&files::map(&libraries.shared)?);
    report.add(Check::GpuCode, faults::of_gpu_code(&soname, &gpu_code, variant));
    if let Some(doubt) = faults::unclaimed_ptx(&gpu_code, variant) {
        report.warn(Check::GpuCode, &doubt);
    }
    report.finish()?;

    let loaded: Vec<&Dynamic> = runtime_files.iter().map(|file| &file.dynamic).chain([library]).collect();
    let promised = &variant.needs.glibc;
    let manylinux = if undefined.needs_variants_glibc { promised.clone() } else { policy::floor(&loaded, promised) };
    let is_extra = |name: &&String| variant.settings.extra_exports.iter().any(|pattern| pattern.matches(name));
    Ok(Audit {
        soname: Some(soname),
        extra_exports: exports.iter().filter(is_extra).cloned().collect(),
        exports,
        waived: job.waived(),
        needed: library.needed.clone(),
        manylinux,
        gpu_code,
    })
}

fn is_crate(job: &Job<'_>) -> bool {
    matches!(job.core.builder, Builder::Cargo(_))
}

fn search_dirs<'a>(subject: &Subject<'a>) -> &'a [PathBuf] {
    subject.linked.map_or(&[], |linked| &linked.search_dirs)
}

/// Checks that both libraries export what they should and what the headers declare, and returns those symbols.
fn check_exports(subject: &Subject<'_>, soname: &str, report: &mut Report<'_>) -> Result<BTreeSet<String>> {
    let Subject { job, libraries, runtime_files, .. } = *subject;
    let exported = exports::of_shared(&libraries.dynamic);
    if exported.is_empty() && subject.linked.is_none() {
        report.faults.push(faults::nothing_exported(soname, subject.toolchain));
        return Ok(exported);
    }
    let expected = match (subject.linked, exports::patterns(job)) {
        (Some(linked), _) => linked.exports.clone(),
        (None, Some(patterns)) => exports::matching(&patterns, &exported)?,
        (None, None) => exported.clone(),
    };
    report.faults.extend(faults::wrong_exports(soname, &exported, &expected, subject.linked.is_some()));
    if let Some(archive) = &libraries.archive {
        let bytes = files::map(archive)?;
        let globals = objects::members(&bytes)?.iter().flat_map(ObjectFile::globals).map(|it| it.name).collect();
        // A function that exists only in old versions is there for programs that were linked before.
        let linkable = expected.difference(subject.linked.map_or(&expected, |linked| &linked.retired));
        report.faults.extend(faults::wrong_exports(
            &files::name(archive),
            &globals,
            &linkable.cloned().collect(),
            true,
        ));
    }

    let absent = subject.declared.functions.difference(&exported).cloned().collect();
    let absent = imports::not_in_other_libraries(job, absent, &libraries.dynamic, runtime_files, search_dirs(subject))?;
    if !absent.symbols.is_empty() {
        let list = text::short_list(&absent.symbols);
        report.warn(Check::DeclaredFunctions, &format!("the headers declare {list}, which no library exports"));
    }
    if let Some(linked) = subject.linked.filter(|linked| !linked.hidden_cxx_api.is_empty()) {
        let globs = text::toml_list(&linked.hidden_cxx_api);
        let doubt = format!("the C++ API of the headers is not exported, as `exports` in [core] lacks {globs}");
        report.warn(Check::DeclaredFunctions, &doubt);
    }
    Ok(expected)
}

/// Checks that something defines each symbol that the shared library imports, and that the static one needs no more.
fn check_imports(subject: &Subject<'_>, soname: &str, undefined: &Undefined, report: &mut Report<'_>) -> Result<()> {
    let job = subject.job;
    if undefined.symbols.is_empty() {
        report.add(Check::StaticLink, static_link_fault(subject)?);
    } else if undefined.unread.is_empty() {
        report.add(Check::UndefinedSymbols, [imports::fault(job, soname, &undefined.symbols)]);
    } else {
        let (unread, list) = (undefined.unread.join(", "), text::short_list(&undefined.symbols));
        report.warn(Check::UndefinedSymbols, &format!("{unread} cannot be read here, and must define {list}"));
    }
    Ok(())
}

/// Links the static library with the flags that users are given, and reports what it lacks that the shared one does
/// not.
fn static_link_fault(subject: &Subject<'_>) -> Result<Option<Diagnostic>> {
    let (Some(archive), Some(linked)) = (&subject.libraries.archive, subject.linked) else { return Ok(None) };
    let trial = subject.scratch.join("trial.so");
    let mut cc = process::command(subject.toolchain.cc.words())?;
    cc.args(["-shared", "-s", "-Wl,--whole-archive"]).arg(archive).args(["-Wl,--no-whole-archive,--gc-sections", "-o"]);
    cc.arg(&trial).args(linked.search_dirs.iter().map(|dir| format!("-L{}", dir.display())));
    let finished = process::capture(cc.args(&subject.toolchain.link).args(&linked.link_flags))?;
    let name = files::name(archive);
    if !finished.status.success() {
        return Ok(Some(Diagnostic::new(format!("a program cannot link {name}:\n{}", finished.output()))));
    }
    let undefined =
        imports::undefined(subject.job, &Dynamic::read(&trial)?, subject.runtime_files, &linked.search_dirs)?;
    if undefined.symbols.is_empty() || !undefined.unread.is_empty() {
        return Ok(None);
    }
    let message = format!("{name} lacks what the shared library has: {}", text::short_list(&undefined.symbols));
    Ok(Some(Diagnostic::new(message).help("define it in an object or a static library, and not by a linker script")))
}

fn check_cpu_features(subject: &Subject<'_>, report: &mut Report<'_>) -> Result<()> {
    let Subject { job, toolchain, .. } = *subject;
    if let Some(fault) = cpu::of_c_flags(job.variant, toolchain)? {
        report.add(Check::CpuFeatures, [fault]);
        return Ok(());
    }
    let mut bytes = files::map(subject.unstripped)?;
    if producers::is_compressed(&bytes) {
        let plain = subject.scratch.join("decompressed.so");
        toolchain.strip("--decompress-debug-sections", subject.unstripped, &plain)?;
        bytes = files::map(&plain)?;
    }
    let findings = match cpu::of_debug_info(job.variant, toolchain, &bytes) {
        Ok(findings) => findings,
        Err(error) => {
            report.warn(Check::CpuFeatures, &format!("its debug information cannot be read for CPU features: {error}"));
            return Ok(());
        }
    };
    report.add(Check::CpuFeatures, findings.faults);
    for doubt in findings.doubts {
        let advice = doubt.help.join("; ");
        report.warn(
            Check::CpuFeatures,
            &format!("{}. Unless it asks the CPU before it runs them, {advice}", doubt.message),
        );
    }
    Ok(())
}

/// Checks that the libraries hold no path of this machine, and warns if they would differ in another directory.
///
/// The debug information counts for that, because the build id covers it.
fn check_paths(subject: &Subject<'_>, report: &mut Report<'_>) -> Result<()> {
    let Subject { job, toolchain, libraries, .. } = *subject;
    let harmless = Harmless { words: toolchain.given_words(job), dirs: subject.dependency_dirs.to_vec() };
    let mut recorded = None;
    for path in [&libraries.shared].into_iter().chain(&libraries.archive) {
        let found = paths::find(&files::map(path)?, &toolchain.remaps, &harmless);
        let name = files::name(path);
        report.add(Check::BuildPaths, found.other.map(|path| faults::build_path(&name, &path, is_crate(job))));
        recorded = recorded.or(found.harmless.map(|path| format!("{name} records {path}")));
    }
    if let Some(debug_file) = &libraries.debug {
        let debug_info = files::map(debug_file)?;
        let found = paths::find(&debug_info, &toolchain.remaps, &Harmless::default());
        recorded = recorded.or(found.other.map(|path| format!("its debug information contains {path}")));
        if memchr::memmem::find(&debug_info, b"tmpxft_").is_some() {
            progress::warn(format!(
                "{} is not reproducible: nvcc put the names of its temporary files into it; give nvcc \
                 --objdir-as-tempdir",
                job.variant.name
            ));
        }
    }
    if let Some(reason) = recorded.filter(|_| !job.waives(Check::BuildPaths)) {
        progress::warn(format!("{} is not reproducible in another directory: {reason}", job.variant.name));
    }
    Ok(())
}
