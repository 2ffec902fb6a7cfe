//! `init`

use anyhow::Result;

use super::output;
use super::shared::Shared;
use crate::setup::init;
use crate::sys::error::Invalid;
use crate::sys::files;

pub fn run(shared: &Shared) -> Result<()> {
    let path = std::path::absolute(shared.matrix.as_deref().unwrap_or("matrix.toml".as_ref()))?;
    if path.symlink_metadata().is_ok() {
        return Err(Invalid::new(format!("{} already exists", files::shown(&path)))
            .help("edit it, or move it away first")
            .into());
    }
    files::write(&path, init::draft(&fs_err::canonicalize(path.parent().unwrap_or(&path))?)?)?;
    if shared.json {
        return output::json(&serde_json::json!({ "path": files::shown(&path) }));
    }
    output::line(format!("Wrote {}. Next:\n  xtask-dist doctor\n  xtask-dist release", files::shown(&path)));
    Ok(())
}
