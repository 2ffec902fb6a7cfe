//! Builds URLs, and formats them for messages.

use std::net::IpAddr;

use reqwest::Url;

/// Formats a URL for a message. The user, the password and the query are left out, since they can hold secrets.
pub fn display_url(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Checks whether a URL's host is this machine.
pub fn is_loopback(url: &Url) -> bool {
    // An IPv6 address is written in brackets.
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Appends the segments of `path` to the path of `base`, and escapes each of them.
pub fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path.split('/'));
    }
    url
}

/// Returns the last segment of a URL's path, which names a transfer in its progress bar.
pub fn file_name(url: &Url) -> &str {
    url.path_segments().and_then(Iterator::last).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn a_message_shows_neither_the_user_nor_the_query() {
        assert_eq!(
            display_url(&url("https://me:secret@example.org:8443/a/b?token=secret")),
            "https://example.org:8443/a/b"
        );
    }

    #[test]
    fn only_this_machine_is_loopback() {
        for text in ["http://localhost:5000", "http://127.0.0.2", "http://[::1]:80"] {
            assert!(is_loopback(&url(text)), "{text}");
        }
        for text in ["http://localhost.example.org", "http://127.0.0.1.example.org", "http://192.0.2.1"] {
            assert!(!is_loopback(&url(text)), "{text}");
        }
    }

    #[test]
    fn appended_segments_are_escaped_and_follow_one_slash() {
        for base in ["https://example.org/repo", "https://example.org/repo/"] {
            assert_eq!(below(&url(base), "a b/c?#").as_str(), "https://example.org/repo/a%20b/c%3F%23");
        }
    }
}
