//! Where packages are fetched from, and whether the network may be used for that.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rattler_conda_types::ChannelConfig;

use super::location;
use crate::net::http::{self, Url};
use crate::sys::env;

/// Whether a run may use the network. `--offline` forbids it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Network {
    Online,
    Offline,
}

/// The host or directory from which conda channels are read.
pub struct Remote {
    pub network: Network,
    /// The base URL below which each channel has its directory. `None` means conda's public host.
    mirror: Option<Url>,
}

impl Remote {
    /// Chooses the mirror: `XTASK_DIST_MIRROR` if it is set, and otherwise the `configured` one, if any.
    ///
    /// A mirror that is not a URL is a directory, relative to `root`.
    pub fn new(network: Network, configured: Option<&str>, root: &Path) -> Result<Self> {
        let from_environment = env::var("XTASK_DIST_MIRROR");
        let mirror = match from_environment.as_deref().or(configured) {
            Some(text) => Some(location::parse(text, root)?),
            None => None,
        };
        Ok(Self { network, mirror })
    }

    /// Returns the address of the file at `path` in the named channel.
    pub(super) fn url(&self, channel: &str, path: &str) -> Url {
        let base = self.mirror.clone().unwrap_or_else(public_host);
        http::below(&base, &format!("{channel}/{path}"))
    }
}

impl fmt::Debug for Remote {
    /// Omits the credentials and the query of the mirror's URL, because they may be secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mirror = self.mirror.as_ref().map(http::display_url);
        f.debug_struct("Remote").field("network", &self.network).field("mirror", &mirror).finish()
    }
}

/// Returns the address at which conda itself looks for a channel that is given by name.
fn public_host() -> Url {
    ChannelConfig::default_with_root_dir(PathBuf::from("/")).channel_alias
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_channel_is_a_directory_of_the_mirror_and_debug_hides_its_password() {
        let mirror = Url::parse("https://me:hunter2@example.org/conda").unwrap();
        let remote = Remote { network: Network::Online, mirror: Some(mirror) };
        assert_eq!(remote.url("vendor", "noarch/repodata.json").path(), "/conda/vendor/noarch/repodata.json");
        assert!(!format!("{remote:?}").contains("hunter2"));
    }
}
