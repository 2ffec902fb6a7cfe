//! Docker Hub, whose API and whose logins are not under the name that users write.

use std::sync::LazyLock;

use oci_spec::distribution::Reference;

use crate::net::http::Url;

/// A reference without a registry means the Hub, so the library that parses references knows the Hub's hosts.
static IMAGE_AT_THE_HUB: LazyLock<Reference> =
    LazyLock::new(|| "library/image".parse().expect("this is a valid reference"));

/// Returns the name of the Hub in image references, in `docker login`, and in Podman's logins.
pub fn name() -> &'static str {
    IMAGE_AT_THE_HUB.registry()
}

/// Checks whether a host, with its port if it has one, is the Hub's name or a host below it.
pub fn is_hub(host: &str) -> bool {
    host == name() || host.ends_with(&format!(".{}", name()))
}

/// Returns the host that serves the API of the registry called `host`. The Hub's own name redirects to a web site.
pub fn api_host(host: &str) -> &str {
    if is_hub(host) { IMAGE_AT_THE_HUB.resolve_registry() } else { host }
}

/// Returns the URL, without a path, that serves the API of the registry at `url`.
pub fn api_url(url: &Url) -> anyhow::Result<Url> {
    let host = url.authority();
    if is_hub(host) { Ok(format!("https://{}", api_host(host)).parse()?) } else { Ok(url.join("/")?) }
}

/// Returns the name by which users log in to the registry at `host`.
pub fn login_name(host: &str) -> &str {
    if is_hub(host) { name() } else { host }
}

/// Returns the keys under which a login for the Hub may be stored. Docker uses the first, in credential helpers too.
pub fn login_keys() -> Vec<String> {
    let api = api_host(name());
    vec![format!("https://{api}/v1/"), api.to_owned(), name().to_owned()]
}
