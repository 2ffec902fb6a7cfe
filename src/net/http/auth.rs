//! Credentials for HTTP requests.

use std::fmt;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::HeaderValue;

use crate::sys::secrets;

/// The value of an `Authorization` header. It has no `Display`, so that no message can hold it.
///
/// Creating a value also registers its secret, which is then redacted from all output.
#[derive(Clone)]
pub struct Auth(String);

impl Auth {
    /// Makes credentials from a user name and a password.
    pub fn basic(user: &str, password: &str) -> Self {
        secrets::remember(password);
        Self::new("Basic", &BASE64_STANDARD.encode(format!("{user}:{password}")))
    }

    /// Makes credentials from a token.
    pub fn bearer(token: &str) -> Self {
        Self::new("Bearer", token)
    }

    fn new(scheme: &str, secret: &str) -> Self {
        secrets::remember(secret);
        Self(format!("{scheme} {secret}"))
    }

    /// Returns the header's value, marked so that the HTTP library never logs it.
    pub(super) fn header_value(&self) -> Result<HeaderValue> {
        let mut value = HeaderValue::from_str(&self.0)
            .context("the credentials contain a line break or another control character")?;
        value.set_sensitive(true);
        Ok(value)
    }
}

impl fmt::Debug for Auth {
    /// Leaves out the secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Auth").finish_non_exhaustive()
    }
}
