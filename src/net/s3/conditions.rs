//! Conditional writes on stores that enforce a condition, that ignore it, or that answer `NotImplemented`.
//!
//! Amazon S3 enforces conditions. Backblaze B2 refuses them. Google Cloud Storage refuses them on a multipart upload,
//! and is reported to ignore them on a plain `PUT`. No answer tells an ignored condition from one that held.

use anyhow::Result;

use super::bucket::{Bucket, Parameter, WriteKind};
use crate::net::http::{Method, Request, Response, Url};
use crate::net::retry::retry;
use crate::sys::{jobs, progress};

/// A store's response whose status is not 2xx.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    /// The request, the status and the start of the body, for a message.
    pub description: String,
}

impl Refusal {
    /// Checks whether the body has this S3 error code, such as `NoSuchKey`.
    pub fn has_code(&self, code: &str) -> bool {
        self.description.split_whitespace().any(|word| word == code)
    }

    /// Google Cloud Storage sends this code with the status 400.
    fn is_not_implemented(&self) -> bool {
        self.status == 501 || self.has_code("NotImplemented")
    }
}

/// What a store answered to a write.
#[derive(Debug)]
pub(super) enum Answer {
    Accepted(Response),
    Refused(Refusal),
}

impl Answer {
    fn of(response: Response) -> Self {
        if response.is_success() {
            return Self::Accepted(response);
        }
        Self::Refused(Refusal { status: response.status, description: response.describe() })
    }
}

impl Bucket {
    /// Returns whether the store is known to refuse a write whose condition does not hold.
    ///
    /// If it is not, two writes that overlap can both succeed, and the writer has to read its object back.
    pub fn honours_conditions(&self) -> bool {
        documents_conditional_writes(&self.url) && jobs::lock(&self.unsupported_conditions).is_empty()
    }

    /// Checks a condition against the object as it is now, for a store that may not check it itself.
    ///
    /// Called just before the write, it leaves another writer only the time of one request to be overwritten in.
    pub(super) fn condition_may_hold(&self, key: &str, condition: Option<Parameter<'_>>) -> Result<bool> {
        let Some((name, value)) = condition else { return Ok(true) };
        if self.honours_conditions() {
            return Ok(true);
        }
        let stored = retry(|_| self.request(Method::HEAD, key, &[], &[])?.send()?.found())?;
        Ok(match (name, stored) {
            ("if-none-match", stored) => stored.is_none(),
            (_, Some(stored)) => stored.header("etag").is_none_or(|etag| etag == value),
            (_, None) => false,
        })
    }

    /// Makes one attempt at a write, and repeats it without its condition if the store does not implement that.
    ///
    /// `build` makes the request with the conditional headers that it is given.
    pub(super) fn send_write(
        &self,
        kind: WriteKind,
        condition: Option<Parameter<'_>>,
        build: impl Fn(&[Parameter<'_>]) -> Result<Request>,
    ) -> Result<Answer> {
        let unsupported = &self.unsupported_conditions;
        if let Some((name, value)) = condition
            && !jobs::lock(unsupported).contains(&(kind, name.to_owned()))
        {
            match Answer::of(build(&[(name, value)])?.send()?) {
                Answer::Refused(refusal) if refusal.is_not_implemented() => {
                    progress::detail(format!("writing without `{name}`, because {}", refusal.description));
                    jobs::lock(unsupported).insert((kind, name.to_owned()));
                }
                answer => return Ok(answer),
            }
        }
        Ok(Answer::of(build(&[])?.send()?))
    }
}

/// Checks whether a URL is at Amazon S3 or Cloudflare R2, which document both `If-Match` and `If-None-Match` on writes.
fn documents_conditional_writes(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let is_at_amazon = host.ends_with(".amazonaws.com") || host.ends_with(".amazonaws.com.cn");
    // Amazon's domain also has its customers' machines and load balancers, which may run any other store.
    let is_customers = host.contains(".elb.") || host.contains(".compute");
    let names_s3 = host.split('.').any(|label| label == "s3" || label.starts_with("s3-"));
    (is_at_amazon && names_s3 && !is_customers) || host.ends_with(".r2.cloudflarestorage.com")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::s3::{KeySource, Keys};

    fn bucket_at(host: &str) -> Bucket {
        let keys = Keys { access_key_id: "id".to_owned(), secret_access_key: "key".to_owned(), token: None };
        Bucket::new(format!("https://{host}/bucket").parse().unwrap(), "region".to_owned(), KeySource::Fixed(keys))
    }

    #[test]
    fn only_a_service_that_documents_conditions_is_trusted_with_them() {
        for host in ["s3.eu-west-1.amazonaws.com", "a.s3.cn-north-1.amazonaws.com.cn", "a.r2.cloudflarestorage.com"] {
            assert!(bucket_at(host).honours_conditions(), "{host}");
        }
        for host in ["storage.googleapis.com", "s3.example.org", "s3-1.eu-west-1.elb.amazonaws.com", "localhost"] {
            assert!(!bucket_at(host).honours_conditions(), "{host}");
        }
    }

    #[test]
    fn a_refused_condition_ends_that_trust() {
        let bucket = bucket_at("s3.amazonaws.com");
        jobs::lock(&bucket.unsupported_conditions).insert((WriteKind::Put, "if-match".to_owned()));
        assert!(!bucket.honours_conditions());
    }
}
