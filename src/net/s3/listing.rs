//! Lists the objects of a bucket.

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::bucket::Bucket;
use crate::net::http::{self, Method, Request, Url};
use crate::net::retry::retry;
use crate::sys::error::Help;

/// One response to `ListObjectsV2`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListingPage {
    /// Every listing has this element, and no other document does.
    is_truncated: bool,
    #[serde(default)]
    contents: Vec<ListedObject>,
    next_continuation_token: Option<String>,
}

/// An object in a listing.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ListedObject {
    pub key: String,
    pub size: u64,
}

/// One way to divide a URL into that of a bucket and a prefix of keys.
#[derive(Debug, PartialEq)]
struct BucketRoot {
    url: Url,
    /// It is empty, or ends in a slash.
    prefix: String,
}

impl Bucket {
    /// Lists all objects whose keys start with `start`. The keys are relative to the bucket's URL, as all others are.
    pub fn list(&self, start: &str) -> Result<Vec<ListedObject>> {
        let mut errors = Vec::new();
        for root in possible_roots(&self.url)? {
            match self.list_from(&root, start) {
                Ok(objects) => return Ok(objects),
                Err(error) => errors.push(error),
            }
        }
        let error = errors.into_iter().next().unwrap_or_else(|| anyhow!("its URL names no bucket"));
        Err(error.context("cannot list the bucket").help("the keys need permission to get, put and list objects"))
    }

    fn list_from(&self, root: &BucketRoot, start: &str) -> Result<Vec<ListedObject>> {
        let prefix = format!("{}{start}", root.prefix);
        let mut objects = Vec::new();
        let mut token: Option<String> = None;
        loop {
            let mut query = vec![("list-type", "2"), ("prefix", &prefix)];
            query.extend(token.as_deref().map(|token| ("continuation-token", token)));
            let sign = || self.signed_url(&Method::GET, root.url.clone(), &query, &[]);
            let xml = retry(|_| Request::get(sign()?).send()?.success()?.bytes())?;
            let page: ListingPage =
                quick_xml::de::from_reader(xml.as_slice()).context("the store did not answer with a listing")?;
            for ListedObject { key, size } in page.contents {
                objects.extend(key.strip_prefix(&root.prefix).map(|key| ListedObject { key: key.to_owned(), size }));
            }
            if !page.is_truncated {
                return Ok(objects);
            }
            token = Some(page.next_continuation_token.context("the store cut a listing short")?);
        }
    }
}

/// Returns the ways to read a URL, the usual one first: the bucket is named by the path's first segment, by the host,
/// or by a later segment, behind a gateway.
fn possible_roots(url: &Url) -> Result<Vec<BucketRoot>> {
    let mut segments = Vec::new();
    for segment in url.path().split('/').filter(|segment| !segment.is_empty()) {
        segments.push(percent_encoding::percent_decode_str(segment).decode_utf8()?.into_owned());
    }
    let host = url.join("/")?;
    let mut roots = Vec::new();
    for length in [1, 0].into_iter().chain(2..=segments.len()) {
        let Some((bucket, prefix)) = segments.split_at_checked(length) else { continue };
        let prefix = prefix.iter().map(|segment| format!("{segment}/")).collect();
        roots.push(BucketRoot { url: http::below(&host, &bucket.join("/")), prefix });
    }
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bucket_is_in_the_path_or_else_in_the_host() {
        let roots = |url: &str| -> Vec<String> {
            let roots = possible_roots(&url.parse().unwrap()).unwrap();
            roots.iter().map(|root| format!("{} {}", root.url.path(), root.prefix)).collect()
        };
        assert_eq!(
            roots("https://example.org/releases/a%20b/"),
            ["/releases a b/", "/ releases/a b/", "/releases/a%20b "]
        );
        assert_eq!(roots("https://releases.example.org"), ["/ "]);
    }
}
