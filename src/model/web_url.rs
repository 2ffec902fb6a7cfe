//! The address of a web page that a package links to.

use std::fmt;

use reqwest::Url;

/// The characters that browsers leave as they are in a path or a query, and that RFC 3986 does not allow there.
const TO_ESCAPE: &str = "[]|^\\`{}";

/// An `http` or `https` URL in the strict form of RFC 3986, which PyPI demands. It has no user name or password.
#[derive(Clone, Debug, PartialEq)]
pub struct WebUrl(String);

impl WebUrl {
    /// Reads a URL as a browser would, and also one that starts with its host, as `example.org/demo` does.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return None;
        }
        if text.contains("://") {
            return Self::of(Url::parse(text).ok()?, text);
        }
        let host = text.split('/').next()?;
        let is_domain = host.contains('.') && !host.starts_with('.') && !host.contains([':', '@']);
        // A bare `README.md` is more likely a file than a site.
        if is_domain && (text.contains('/') || host.starts_with("www.")) {
            return Self::parse(&format!("https://{text}"));
        }
        None
    }

    /// Reads the address of a git repository. A remote such as `git@example.org:a/b.git` gives the page that git hosts
    /// serve for it, `https://example.org/a/b`.
    pub fn of_repository(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches("git+");
        if let Some(url) = Self::parse(text) {
            return Some(url);
        }
        let remote = match text.split_once(':')? {
            (_, path) if path.starts_with("//") => Url::parse(text).ok()?,
            (login, path) if login.contains(['@', '.']) => Url::parse(&format!("ssh://{login}/{path}")).ok()?,
            _ => return None,
        };
        if !["ssh", "git"].contains(&remote.scheme()) {
            return None;
        }
        // The port is that of the remote's own protocol, so it is left out.
        let path = remote.path().trim_matches('/').trim_end_matches(".git");
        Self::parse(&format!("https://{}/{path}", remote.host_str()?))
    }

    /// Writes `url` in the strict form. `typed` is the text that it was parsed from.
    fn of(url: Url, typed: &str) -> Option<Self> {
        let is_host_char = |c: char| c.is_ascii_alphanumeric() || "-._[:]".contains(c);
        if !["http", "https"].contains(&url.scheme()) || !url.host_str()?.chars().all(is_host_char) {
            return None;
        }
        let mut text = url.origin().ascii_serialization();
        // The parser gives a bare host the path `/`.
        if url.path() != "/" || url.query().is_some() || url.fragment().is_some() || typed.ends_with('/') {
            text += &escape(url.path());
        }
        if let Some(query) = url.query() {
            text += &format!("?{}", escape(query));
        }
        if let Some(fragment) = url.fragment() {
            text += &format!("#{}", escape(fragment));
        }
        Some(Self(text))
    }
}

/// Percent-encodes the characters of [`TO_ESCAPE`], and each `%` that does not start an escape.
fn escape(part: &str) -> String {
    let mut escaped = String::new();
    for (index, c) in part.char_indices() {
        let starts_escape = part.get(index + 1..index + 3).is_some_and(|digits| hex::decode(digits).is_ok());
        if TO_ESCAPE.contains(c) || (c == '%' && !starts_escape) {
            escaped += &format!("%{:02X}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

impl fmt::Display for WebUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_kept_as_typed_unless_the_strict_form_differs() {
        for text in ["https://example.org", "http://example.org:8080/", "https://example.org/a%20b.git?c=d&e#f"] {
            assert_eq!(WebUrl::parse(text).unwrap().0, text);
        }
        for (typed, strict) in [
            (" example.org/demo\n", "https://example.org/demo"),
            ("https://me:secret@example.org/a", "https://example.org/a"),
            ("https://bücher.example/é?a[0]=${b}|5%", "https://xn--bcher-kva.example/%C3%A9?a%5B0%5D=$%7Bb%7D%7C5%25"),
        ] {
            assert_eq!(WebUrl::parse(typed).unwrap().0, strict);
        }
    }

    #[test]
    fn a_git_remote_gives_its_web_page() {
        for remote in [
            "git@example.org:a/b.git",
            "example.org:/a/b",
            "ssh://git@example.org:2222/a/b.git/",
            "git+ssh://git@example.org/a/b.git",
            "git://example.org/a/b.git",
            "git+https://example.org/a/b",
        ] {
            assert_eq!(WebUrl::of_repository(remote).unwrap().0, "https://example.org/a/b", "{remote}");
        }
    }

    #[test]
    fn other_text_is_not_a_web_url() {
        let paths = ["", "a/b", "../a.git", "/srv/a.git", "README.md", "file:///srv/a.git", "C:\\a"];
        let others = ["https://", "https://a b", "https://{host}/", "ftp://example.org/a", "mailto:me@example.org"];
        for text in paths.into_iter().chain(others) {
            assert_eq!(WebUrl::of_repository(text), None, "{text}");
        }
    }
}
