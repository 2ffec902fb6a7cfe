//! Finds the token of a GitHub repository.

use anyhow::Result;

use super::Credentials;
use crate::net::http::{Auth, Url};
use crate::sys::env;

/// The environment variables in which `gh` and GitHub Actions keep a token.
pub const TOKEN_VARIABLES: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];

impl Credentials<'_> {
    /// Looks for the destination's own token, and then for GitHub's usual ones if they are for its server.
    pub fn github(&self, url: &Url) -> Result<Option<Auth>> {
        let is_for_this_server = match env::var("GITHUB_SERVER_URL").and_then(|server| server.parse::<Url>().ok()) {
            Some(server) => server.origin() == url.origin(),
            None => self.is_only_of_its_kind || url.host_str() == Some("github.com"),
        };
        let usual = if is_for_this_server { TOKEN_VARIABLES.into_iter().find_map(env::credential) } else { None };
        self.checked(url, self.variable("TOKEN").or(usual).map(|token| Auth::bearer(&token)))
    }

    /// Returns the help that says where the token of a GitHub repository is looked for.
    pub fn github_help(&self) -> String {
        format!("set {}_TOKEN or GITHUB_TOKEN to a token with the permission `contents: write`", self.prefix)
    }
}
