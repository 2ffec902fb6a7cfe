//! `init`

use anyhow::Result;

use super::output;
use super::shared::Shared;
use crate::setup::init;
use crate::sys::error::ConfigError;
use crate::sys::files;

pub fn run(shared: &Shared) -> Result<()> {
    let path = std::path::absolute(shared.matrix.as_deref().unwrap_or("matrix.toml".as_ref()))?;
    if path.symlink_metadata().is_ok() {
        return Err(ConfigError::new(format!("{} already exists", files::display(&path)))
            .help("edit it, or move it away first")
            .into());
    }
    files::write(&path, init::draft(&fs_err::canonicalize(path.parent().unwrap_or(&path))?)?)?;
    if shared.json {
        return output::json(&serde_json::json!({ "path": files::display(&path) }));
    }
    output::line(format!("Wrote {}. Next:\n  xtask-dist doctor\n  xtask-dist release", files::display(&path)));
    Ok(())
}
