//! Checks what the core's own library offers: its exports, and its static counterpart.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::{Binary, Report, Subject, faults, imports, search_dirs};
use crate::binary::objects::{self, ObjectFile};
use crate::binary::{BinaryFormat, Dynamic};
use crate::build::exports;
use crate::build::link::RENAMED;
use crate::model::check::Check;
use crate::model::symbol_glob::GlobSet;
use crate::plan::python::ModuleName;
use crate::stage::Audit;
use crate::stage::product::ProductKind;
use crate::sys::error::Diagnostic;
use crate::sys::{files, process, text};

/// How the names of the functions start by which Python initialises a module.
const MODULE_ENTRY_POINTS: [&str; 2] = ["PyInit_", "PyModExport_"];

/// Checks the `main` library, and fills in what `audit` says about it.
pub(super) fn check(
    subject: &Subject<'_>,
    main: &Binary<'_>,
    audit: &mut Audit,
    report: &mut Report<'_>,
) -> Result<()> {
    let job = subject.job;
    audit.soname = Some(main.staged.product.file_name().to_owned());
    audit.needed.clone_from(&main.dynamic.needed);
    audit.exports = check_exports(subject, main, report)?;
    report.faults.extend(job.plan.extension().and_then(|module| missing_entry_point(module, &audit.exports)));

    // Which templates and inline functions a library happens to export depends on how it was optimised.
    let is_incidental =
        |name: &String| subject.linked.is_none() && name.starts_with("_Z") && main.dynamic.weak_exports.contains(name);
    let listed = GlobSet::new(&job.variant.settings.extra_exports);
    audit.extra_exports =
        audit.exports.iter().filter(|name| listed.matches(name) || is_incidental(name)).cloned().collect();

    // What the headers declare is part of the API whichever library has it, but variants may have different libraries.
    for other in subject.products.iter().filter(|staged| staged.product.kind.is_shared()) {
        let exports =
            other.dynamic.iter().flat_map(|dynamic| dynamic.exports.intersection(&subject.declared.in_any_branch));
        for name in exports {
            if audit.exports.insert(name.clone()) {
                audit.extra_exports.insert(name.clone());
            }
        }
    }
    Ok(())
}

/// Reports an extension module that Python could not import as `module`.
fn missing_entry_point(module: &ModuleName, exports: &BTreeSet<String>) -> Option<Diagnostic> {
    let names = exports.iter().filter_map(|name| MODULE_ENTRY_POINTS.iter().find_map(|it| name.strip_prefix(it)));
    let names: Vec<&str> = text::unique(names);
    if names.contains(&module.last()) {
        return None;
    }
    let fault = Diagnostic::new(format!("the core does not define the module `{}`", module.last()));
    Some(if names.is_empty() {
        fault.help("mark its function `#[pymodule]`, and turn on the feature that compiles it")
    } else {
        fault.help(format!("it defines {}: rename that, or end `module` in [wheel] with it", text::short_list(names)))
    })
}

fn static_library<'a>(subject: &Subject<'a>) -> Option<&'a Path> {
    Some(&subject.products.iter().find(|staged| staged.product.kind == ProductKind::Static)?.path)
}

/// Checks that both libraries export what they should and what the headers declare, and returns those symbols.
fn check_exports(subject: &Subject<'_>, main: &Binary<'_>, report: &mut Report<'_>) -> Result<BTreeSet<String>> {
    let job = subject.job;
    let soname = main.name();
    let exported = exports::of_shared(main.dynamic);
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
    if let Some(archive) = static_library(subject) {
        let bytes = files::map(archive)?;
        let mut globals: BTreeSet<String> =
            objects::members(&bytes)?.iter().flat_map(ObjectFile::globals).map(|it| it.name).collect();
        globals.retain(|name| !name.contains(RENAMED));
        // A function that exists only in old versions is there for programs that were linked before.
        let linkable = expected.difference(subject.linked.map_or(&expected, |linked| &linked.retired));
        report.faults.extend(faults::wrong_exports(
            &files::name(archive),
            &globals,
            &linkable.cloned().collect(),
            true,
        ));
    }

    let mut absent: BTreeSet<String> = subject.declared.functions.difference(&exported).cloned().collect();
    for other in subject.products.iter().filter_map(|staged| staged.dynamic.as_ref()) {
        absent.retain(|function| !other.exports.contains(function));
    }
    let absent = imports::not_in_other_libraries(job, absent, main.dynamic, &main.companions, search_dirs(subject))?;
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

/// Links the static library with the flags that users are given, and reports what it lacks that the shared one does
/// not.
pub(super) fn static_link_fault(subject: &Subject<'_>, main: &Binary<'_>) -> Result<Option<Diagnostic>> {
    let (Some(archive), Some(linked)) = (static_library(subject), subject.linked) else { return Ok(None) };
    let trial = subject.scratch.join("trial.so");
    let mut cc = process::command(subject.toolchain.cc.words())?;
    let [before, after] = match subject.job.format() {
        BinaryFormat::Elf => ["-Wl,-s,--whole-archive", "-Wl,--no-whole-archive,--gc-sections"],
        BinaryFormat::Pe => ["-Wl,-s,--whole-archive", "-Wl,--no-whole-archive,--exclude-all-symbols"],
        BinaryFormat::MachO => ["-Wl,-force_load", "-Wl,-dead_strip"],
    };
    cc.args(["-shared", before]).arg(archive).args([after, "-o"]);
    cc.arg(&trial).args(linked.search_dirs.iter().map(|dir| format!("-L{}", dir.display())));
    cc.args(archive.parent().map(|dir| format!("-L{}", dir.display())));
    let finished = process::capture(cc.args(&subject.toolchain.link).args(&linked.link_flags))?;
    let name = files::name(archive);
    if !finished.status.success() {
        return Ok(Some(Diagnostic::new(format!("a program cannot link {name}:\n{}", finished.output()))));
    }
    let undefined = imports::undefined(subject.job, &Dynamic::read(&trial)?, &main.companions, &linked.search_dirs)?;
    if undefined.symbols.is_empty() || !undefined.unread.is_empty() {
        return Ok(None);
    }
    let message = format!("{name} lacks what the shared library has: {}", text::short_list(&undefined.symbols));
    Ok(Some(Diagnostic::new(message).help("define it in an object or a static library, and not by a linker script")))
}
