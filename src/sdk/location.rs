//! Turns the `url` of an archive into the address to fetch. What its environment variables contain is secret.

use std::path::Path;

use anyhow::Result;

use crate::net::download::Source;
use crate::net::http::Url;
use crate::sys::error::ConfigError;
use crate::sys::{env, secrets};

/// Expands and parses a `url`. If it has any variables, messages will show it as it was `written`.
///
/// Replacing the values in a message would not be enough: the URL parser, a redirect or the server may spell them in
/// any other way.
pub(super) fn expand(written: &str, root: &Path) -> Result<Source> {
    let Some(url) = parse_url_or_path(&env::expand(written)?, root) else { return Err(invalid(written).into()) };
    let shown_as = written.contains("${").then(|| without_credentials(written));
    Ok(Source { url, shown_as })
}

/// Hides the values of the variables in an HTTP `url` in all other output too, such as that of a build which prints its
/// environment. Versions and the parts of a local path are left readable, as they occur in most messages.
pub(super) fn hide_values(written: &str) {
    if !env::expand(written).is_ok_and(|expanded| expanded.to_lowercase().starts_with("http")) {
        return;
    }
    for reference in written.split("${").skip(1) {
        if let Some((name, _)) = reference.split_once('}')
            && let Some(value) = env::var(name)
            && !is_version(&value)
        {
            secrets::remember(&value);
        }
    }
}

/// Parses a URL that can be fetched, or else makes a `file:` URL from a path relative to `root`.
pub(super) fn parse(text: &str, root: &Path) -> Result<Url, ConfigError> {
    parse_url_or_path(text, root).ok_or_else(|| invalid(text))
}

fn parse_url_or_path(text: &str, root: &Path) -> Option<Url> {
    let url = if text.contains("://") { Url::parse(text).ok()? } else { Url::from_file_path(root.join(text)).ok()? };
    matches!(url.scheme(), "https" | "http" | "file").then_some(url)
}

fn invalid(written: &str) -> ConfigError {
    ConfigError::new(format!("`{}` is not a valid URL to fetch from", without_credentials(written)))
        .help("use https://, http://, file:// or a path")
}

/// Removes the user, the password and the query from text that need not be a valid URL.
fn without_credentials(text: &str) -> String {
    let without_query = text.split('?').next().unwrap_or(text);
    let Some((scheme, rest)) = without_query.split_once("://") else { return without_query.to_owned() };
    let authority = rest.split('/').next().unwrap_or(rest);
    let host_start = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

fn is_version(value: &str) -> bool {
    value.contains('.') && value.chars().all(|c| c.is_ascii_digit() || c == '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_a_url_with_a_supported_scheme_or_a_path() {
        let parse = |text| parse(text, Path::new("/project")).ok().map(String::from);
        assert_eq!(parse("https://example.org/conda").unwrap(), "https://example.org/conda");
        assert_eq!(parse("vendor/mirror").unwrap(), "file:///project/vendor/mirror");
        assert_eq!(parse("/srv/mirror").unwrap(), "file:///srv/mirror");
        assert_eq!(parse("ftp://example.org/conda"), None);
        assert_eq!(parse("https://"), None);
    }

    #[test]
    fn a_url_is_shown_with_its_variables_but_without_a_password_or_a_query() {
        assert_eq!(without_credentials("htps://me:p@ss@${HOST}/t/${T}/a@1.tgz?sig=x"), "htps://${HOST}/t/${T}/a@1.tgz");
        assert_eq!(without_credentials("${SDK_URL}"), "${SDK_URL}");
    }
}
