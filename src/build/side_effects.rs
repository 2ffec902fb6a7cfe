//! Objects to what a build does that would make its result differ from that of a clean clone.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::job::Job;
use crate::project::tree;
use crate::stage::origin::Origin;
use crate::sys::error::Help;
use crate::sys::{files, progress, text};

/// How many files a warning names.
const FILES_SHOWN: usize = 5;

/// Warns if a build has `written` files outside its copy of the sources, which all variants share.
///
/// Fails if those are compiled code and there are other variants, as a later build would take them for its own.
pub fn check_shared_writes(job: &Job<'_>, written: &[PathBuf]) -> Result<()> {
    if job.plan.variants.len() > 1
        && let Some(object) = written.iter().find(|path| tree::is_compiled(path))
    {
        let error = anyhow!("the build wrote {}, which all variants share", files::display(object));
        return Err(error.help("build in $XTASK_DIST_WORK or among the sources, where each variant has its own files"));
    }
    if let Some(path) = written.first() {
        progress::warn(format!(
            "the build wrote {}, which all variants share, as it is outside the sources; write it among them instead",
            files::display(path)
        ));
    }
    Ok(())
}

/// Warns if the build has read files that git ignores. One that is left from a build by hand may not suit the variant.
pub fn warn_of_ignored_inputs(origin: &Origin) {
    let is_ignored = |name: &&String| !origin.untracked.contains(*name) && !name.ends_with(".lock");
    let ignored: Vec<&String> = origin.other_files.keys().filter(is_ignored).collect();
    if ignored.is_empty() {
        return;
    }
    let more = if ignored.len() > FILES_SHOWN { ", and more" } else { "" };
    progress::warn(format!(
        "the build read files that git ignores, so a clean clone may give other libraries: {}{more}; delete any that \
         an earlier build left",
        text::join(ignored.iter().take(FILES_SHOWN), ", ")
    ));
}
