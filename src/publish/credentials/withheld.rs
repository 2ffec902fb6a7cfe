//! Decides which environment variables hold credentials, and so are withheld from child processes.

use super::{github, maven_settings};
use crate::model::destination::DestinationKind;
use crate::net::s3::{Container, WebIdentity};
use crate::plan::destination::DestinationSettings;
use crate::sys::secrets;

/// What the names of this tool's own secret variables end with.
const SECRET_SUFFIXES: [&str; 5] = ["_TOKEN", "_PASSWORD", "_USERNAME", "_KEY", "_PASSPHRASE"];

/// The variables of twine, uv and trusted publishing. No build needs them, so they are always withheld.
const PYPI_VARIABLES: [&str; 5] =
    ["TWINE_USERNAME", "TWINE_PASSWORD", "UV_PUBLISH_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "PYPI_ID_TOKEN"];

/// The variables with AWS keys. A compiler cache may need them, so they are withheld only if a destination is S3.
const AWS_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// Hides the variables that may hold the destinations' credentials from builds, tests and other child processes.
pub fn withhold(destinations: &[DestinationSettings]) {
    let mut names = Vec::from(PYPI_VARIABLES.map(str::to_owned));
    for (name, _) in std::env::vars_os() {
        if let Some(name) = name.to_str()
            && is_own_secret(name)
        {
            names.push(name.to_owned());
        }
    }
    if destinations.iter().any(|destination| destination.kind == DestinationKind::S3) {
        names.extend(AWS_VARIABLES.map(str::to_owned));
        names.extend(WebIdentity::VARIABLES.map(str::to_owned));
        names.extend(Container::VARIABLES.map(str::to_owned));
    }
    if destinations.iter().any(|destination| destination.kind == DestinationKind::Github) {
        names.extend(github::TOKEN_VARIABLES.map(str::to_owned));
    }
    if destinations.iter().any(reads_maven_settings)
        && let Some(path) = maven_settings::path()
    {
        names.extend(maven_settings::password_variables(&path));
    }
    secrets::withhold(names);
}

/// Returns whether a variable is one of this tool's own that hold credentials or the signing key.
fn is_own_secret(name: &str) -> bool {
    name.starts_with("XTASK_DIST_") && SECRET_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

fn reads_maven_settings(destination: &DestinationSettings) -> bool {
    matches!(destination.kind, DestinationKind::Maven | DestinationKind::Central)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_needs_both_the_prefix_and_a_secret_suffix() {
        assert!(is_own_secret("XTASK_DIST_MY_REPO_TOKEN") && is_own_secret("XTASK_DIST_SIGNING_KEY"));
        assert!(!is_own_secret("XTASK_DIST_CACHE") && !is_own_secret("LICENSE_KEY"));
    }
}
