//! SDKs, sysroots, tools and base images: pinned in the lock, fetched into a shared cache, and laid out for a build.

pub mod base;
pub mod cache;
mod channel;
pub mod installed;
pub mod lock;
pub mod pins;
pub mod tree;

use std::path::Path;

use anyhow::Result;

use crate::net::http::Url;
use crate::sys::error::ConfigError;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Network {
    Online,
    Offline,
}

/// Where conda channels are read from.
pub struct Remote {
    pub network: Network,
    mirror: Option<Url>,
}

impl Remote {
    /// `$XTASK_DIST_MIRROR` wins over `configured`. A mirror that is no URL is a folder, relative to `root`.
    pub fn new(network: Network, configured: Option<&str>, root: &Path) -> Result<Self> {
        let variable = std::env::var("XTASK_DIST_MIRROR").ok().filter(|text| !text.is_empty());
        let mirror = variable.as_deref().or(configured).map(|text| location(text, root)).transpose()?;
        Ok(Self { network, mirror })
    }

    /// The address of `path` in the named channel.
    fn url(&self, channel: &str, path: &str) -> Url {
        let public =
            || rattler_conda_types::ChannelConfig::default_with_root_dir(Path::new("/").to_owned()).channel_alias;
        crate::net::http::below(&self.mirror.clone().unwrap_or_else(public), &format!("{channel}/{path}"))
    }
}

/// A URL, or else a path relative to `root`.
fn location(text: &str, root: &Path) -> Result<Url, ConfigError> {
    let url = if text.contains("://") { text.parse().ok() } else { Url::from_file_path(root.join(text)).ok() };
    let known = url.filter(|url: &Url| ["https", "http", "file"].contains(&url.scheme()));
    known.ok_or_else(|| {
        ConfigError::new(format!("`{text}` is no URL that can be fetched"))
            .help("use https://, http://, file:// or a path")
    })
}
