//! Uploads objects to an S3 bucket, at once or in parts, and checks that the keys may do so.

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;

use super::bucket::{Body, Bucket, Parameter, WriteKind, content_md5};
use super::conditions::Answer;
use crate::archive::Blob;
use crate::net::access::Access;
use crate::net::http::{self, Method};
use crate::net::retry::{Transient, retry};
use crate::sys::error::Help;
use crate::sys::{progress, text};

/// Larger objects are uploaded in parts of this size, so that a broken connection costs only one part.
const PART_SIZE: u64 = 16 << 20;
/// S3 accepts no more parts than this, so the parts of a huge object are larger.
const MOST_PARTS: u64 = 10_000;

const BAD_REQUEST: u16 = 400;
const FORBIDDEN: u16 = 403;
const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;
const PRECONDITION_FAILED: u16 = 412;

/// An object that is to be written.
#[derive(Debug)]
struct NewObject<'a> {
    key: &'a str,
    body: Body<'a>,
    /// The `x-amz-meta-` headers that are stored with it.
    metadata: &'a [Parameter<'a>],
    /// The `if-none-match: *` or `if-match` header that must hold for the object to be written.
    condition: Option<Parameter<'a>>,
}

/// The store's response to the start of a multipart upload.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StartedUpload {
    upload_id: String,
}

impl Bucket {
    /// Uploads an object, with retries, and returns whether it was written.
    ///
    /// `condition` is the header `if-none-match: *` or `if-match`. The result is `false` if that condition fails, or if
    /// a multipart upload no longer exists when it is to be completed.
    pub fn put(
        &self,
        key: &str,
        blob: &Blob,
        content_type: &str,
        metadata: &[Parameter<'_>],
        condition: Option<Parameter<'_>>,
    ) -> Result<bool> {
        let object = NewObject { key, body: Body { content_type, blob }, metadata, condition };
        if blob.size() > PART_SIZE {
            return retry(|_| self.put_in_parts(&object));
        }
        let md5 = content_md5(blob)?;
        retry(|_| Ok(self.condition_may_hold(key, condition)? && was_written(self.send_put(&object, &md5)?)?))
    }

    /// Checks that the keys have permission to write, and writes nothing.
    ///
    /// It sends an ordinary upload with the checksum of other contents. A store first checks the signature and the
    /// permission, and then discards the body as damaged.
    pub fn check_write(&self, key: &str) -> Result<Access> {
        let body = Body { content_type: "text/plain", blob: &Blob::bytes("access check") };
        let object = NewObject { key, body, metadata: &[], condition: Some(("if-none-match", "*")) };
        let wrong_md5 = content_md5(&Blob::bytes("other contents"))?;
        let refusal = match retry(|_| self.send_put(&object, &wrong_md5))? {
            Answer::Refused(refusal) => refusal,
            Answer::Accepted(_) => {
                self.delete_unverified(key);
                return Ok(Access::Granted);
            }
        };
        match refusal.status {
            BAD_REQUEST if refusal.has_code("BadDigest") || refusal.has_code("InvalidDigest") => Ok(Access::Granted),
            // The object exists, or another run checks at this moment. Only a writer is told so.
            PRECONDITION_FAILED | CONFLICT => Ok(Access::Granted),
            BAD_REQUEST => Ok(Access::NotChecked(refusal.description)),
            FORBIDDEN => Err(anyhow!(refusal.description).help("give the keys the permission s3:PutObject")),
            _ => bail!(refusal.description),
        }
    }

    /// Returns whether the store enforces both conditions on a plain `PUT`. The object `key` must have these contents.
    ///
    /// An unknown store is asked once, by writing the object again under conditions that do not hold. The checksum is
    /// wrong too, so that only a store that checks nothing writes it.
    pub fn enforces_put_conditions(
        &self,
        key: &str,
        blob: &Blob,
        content_type: &str,
        metadata: &[Parameter<'_>],
    ) -> bool {
        if self.honours_conditions() {
            return true;
        }
        let is_refused = |condition| {
            let object = NewObject { key, body: Body { content_type, blob }, metadata, condition: Some(condition) };
            let answer = content_md5(&Blob::bytes("other contents")).and_then(|md5| self.send_put(&object, &md5));
            matches!(answer, Ok(Answer::Refused(refusal)) if refusal.status == PRECONDITION_FAILED)
        };
        *self
            .enforces_put_conditions
            .get_or_init(|| is_refused(("if-match", "\"0\"")) && is_refused(("if-none-match", "*")))
    }

    /// Deletes the object of an access check from a store that does not verify checksums, and so has accepted it.
    fn delete_unverified(&self, key: &str) {
        if let Err(error) = retry(|_| self.request(Method::DELETE, key, &[], &[])?.send()?.found()) {
            let url = http::display_url(&http::below(&self.url, key));
            progress::warn(format!("the store ignores checksums, so the access check has left {url}: {error:#}"));
        }
    }

    /// Makes one attempt to upload an object in a single request.
    fn send_put(&self, object: &NewObject<'_>, md5: &str) -> Result<Answer> {
        self.send_write(WriteKind::Put, object.condition, |condition| {
            let headers = [object.metadata, condition, &[("content-md5", md5)]].concat();
            self.request_with_body(Method::PUT, object.key, &[], &headers, object.body)
        })
    }

    /// Runs one multipart upload, and returns whether the object was written. If not, the parts are discarded.
    fn put_in_parts(&self, object: &NewObject<'_>) -> Result<bool> {
        let upload_id = self.start_upload(object)?;
        let result =
            self.upload_parts(object, &upload_id).and_then(|parts| self.complete_upload(object, &upload_id, &parts));
        if !matches!(result, Ok(true)) {
            self.abort_upload(object.key, &upload_id);
        }
        result
    }

    /// Starts a multipart upload, and returns its ID.
    fn start_upload(&self, object: &NewObject<'_>) -> Result<String> {
        let body = Body { content_type: object.body.content_type, blob: &Blob::bytes("") };
        let xml = retry(|_| {
            let request =
                self.request_with_body(Method::POST, object.key, &[("uploads", "")], object.metadata, body)?;
            request.send()?.success()?.bytes()
        })?;
        let started: StartedUpload =
            quick_xml::de::from_reader(xml.as_slice()).context("the store did not start an upload")?;
        Ok(started.upload_id)
    }

    /// Uploads all parts, and returns the XML document that lists them.
    fn upload_parts(&self, object: &NewObject<'_>, upload_id: &str) -> Result<Blob> {
        let blob = object.body.blob;
        let part_size = PART_SIZE.max(blob.size().div_ceil(MOST_PARTS));
        let mut parts = String::new();
        for index in 0..blob.size().div_ceil(part_size) {
            let number = index + 1;
            let part = blob.range(index * part_size, part_size);
            let etag = quick_xml::escape::escape(self.upload_part(object.key, upload_id, number, &part)?);
            parts += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>");
        }
        Ok(Blob::bytes(format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>")))
    }

    /// Uploads one part, with retries, and returns its ETag. Parts are numbered from 1.
    fn upload_part(&self, key: &str, upload_id: &str, number: u64, part: &Blob) -> Result<String> {
        let md5 = content_md5(part)?;
        let number = number.to_string();
        let query = [("partNumber", number.as_str()), ("uploadId", upload_id)];
        let body = Body { content_type: "application/octet-stream", blob: part };
        let response = retry(|_| {
            self.request_with_body(Method::PUT, key, &query, &[("content-md5", &md5)], body)?.send()?.success()
        })?;
        let etag = response.header("etag").context("the store returned no ETag for a part")?;
        Ok(etag.to_owned())
    }

    /// Joins the parts that the XML document `parts` lists, and returns whether that wrote the object.
    fn complete_upload(&self, object: &NewObject<'_>, upload_id: &str, parts: &Blob) -> Result<bool> {
        let body = Body { content_type: "application/xml", blob: parts };
        let build = |condition: &[Parameter<'_>]| {
            self.request_with_body(Method::POST, object.key, &[("uploadId", upload_id)], condition, body)
        };
        let answer = retry(|_| {
            if !self.condition_may_hold(object.key, object.condition)? {
                return Ok(None);
            }
            self.send_write(WriteKind::MultipartCompletion, object.condition, build).map(Some)
        })?;
        match answer {
            None => Ok(false),
            // A 404 can mean that an earlier attempt completed the upload and its response was lost. The caller finds
            // out by checking the stored object.
            Some(Answer::Refused(refusal)) if refusal.status == NOT_FOUND => Ok(false),
            Some(answer) => was_written(answer),
        }
    }

    /// Discards a multipart upload. A failure is only a warning, since leftover parts form no object.
    fn abort_upload(&self, key: &str, upload_id: &str) {
        let request = self.request(Method::DELETE, key, &[("uploadId", upload_id)], &[]);
        if let Err(error) = request.and_then(|request| request.send()?.found()) {
            progress::warn(format!(
                "the parts of an unfinished upload stay in the bucket: {error:#}. Give the keys the permission \
                 s3:AbortMultipartUpload, or the bucket a lifecycle rule that deletes such parts"
            ));
        }
    }
}

/// Interprets the answer to a write: `true` if the object was written, and `false` if its condition failed.
fn was_written(answer: Answer) -> Result<bool> {
    let response = match answer {
        Answer::Accepted(response) => response,
        Answer::Refused(refusal) => {
            return match refusal.status {
                PRECONDITION_FAILED => Ok(false),
                // The object that `If-Match` refers to has been deleted.
                NOT_FOUND if refusal.has_code("NoSuchKey") => Ok(false),
                // Another write to this key was under way.
                CONFLICT => Err(Transient::error(refusal.description)),
                _ => bail!(refusal.description),
            };
        }
    };
    // S3 can report a failed multipart completion in the body of a 200 response.
    match String::from_utf8_lossy(&response.bytes()?).split_once("<Error>") {
        Some((_, error)) => {
            Err(Transient::error(format!("the store could not complete an upload: {}", text::one_line(error))))
        }
        None => Ok(true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::s3::conditions::Refusal;

    #[test]
    fn a_deleted_object_is_a_failed_condition_and_a_deleted_bucket_is_an_error() {
        let not_found = |code: &str| {
            let description = format!("PUT https://example.org/NoSuchKey answered 404 {code} It does not exist");
            was_written(Answer::Refused(Refusal { status: NOT_FOUND, description }))
        };
        assert!(!not_found("NoSuchKey").unwrap());
        assert!(not_found("NoSuchBucket").is_err());
    }
}
