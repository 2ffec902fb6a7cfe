//! Builds a core that is no crate, with the project's own command.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::seal::Unsealed;
use super::toolchain::Toolchain;
use super::{Job, Library, Output};
use crate::elf::Dynamic;
use crate::sys::digest::Sha256;
use crate::sys::file_digest;
use crate::sys::jobs;
use crate::sys::{files, process};

/// What a static library is linked with, as needed, when no shared one shows what it needs.
const USUAL: [&str; 5] = ["-lstdc++", "-lm", "-lrt", "-lpthread", "-ldl"];

pub(super) fn build(job: &Job<'_>, toolchain: &Toolchain, words: &[String], inputs: &[PathBuf]) -> Result<Output> {
    let (out, record) = (toolchain.work.join("out"), toolchain.work.join("command.fingerprint"));
    let digests = inputs.iter().map(|path| Ok((path, file_digest::sha256(path)?))).collect::<Result<Vec<_>>>()?;
    let fingerprint = Sha256::of_value(&(words, digests, &job.plan.versions))?.to_string();
    // With no `inputs`, only the command can tell what changed.
    if inputs.is_empty() || fs_err::read_to_string(&record).ok().as_ref() != Some(&fingerprint) {
        files::remove(&record)?;
        files::remove(&out)?;
        let scratch = toolchain.work.join("scratch");
        [&out.join("lib"), &out.join("include"), &scratch].into_iter().try_for_each(fs_err::create_dir_all)?;
        let jobs = job.options.jobs.unwrap_or_else(jobs::threads);
        let mut command = process::command(words)?;
        command.current_dir(&job.plan.settings.root).envs(&toolchain.env).env("XTASK_DIST_JOBS", jobs.to_string());
        process::run(command.env("XTASK_DIST_OUT", &out).env("XTASK_DIST_WORK", scratch))?;
        files::write(&record, fingerprint)?;
    }

    let (name, lib) = (&job.core.lib_name, out.join("lib"));
    let shared = files::glob(&lib, &format!("lib{name}.so*"))?.into_iter().next();
    let archive = lib.join(format!("lib{name}.a"));
    let library = if archive.is_file() {
        let needed = shared.map(|path| Dynamic::read(&path)).transpose()?.map(|it| it.needed);
        let declared = needed.unwrap_or_else(|| {
            job.variant.settings.runtime_libs.iter().map(String::as_str).map(str::to_owned).collect()
        });
        let declared = declared.into_iter().filter(|name| !crate::elf::policy::is_glibc(name));
        let link: Vec<String> = declared.map(|name| format!("-l:{name}")).chain(USUAL.map(str::to_owned)).collect();
        Library::Static(Unsealed::new(archive, None, &link, Vec::new(), &[]))
    } else {
        Library::Shared(shared.with_context(|| {
            format!("the command left neither lib/lib{name}.a nor lib/lib{name}.so in $XTASK_DIST_OUT\nhelp: copy one there, or set `lib-name` in [core]")
        })?)
    };
    let headers = files::walk(&out.join("include"))?
        .into_iter()
        .map(|place| (place.clone(), out.join("include").join(place)))
        .collect();
    Ok(Output { library, headers, licenses: Vec::new(), ingredients: Vec::new() })
}
