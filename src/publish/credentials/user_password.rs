//! A user name with its password.

use std::fmt;

use crate::net::http::Auth;

/// The user name that tells a Python index that the password is an API token.
pub const PYPI_TOKEN_USER: &str = "__token__";

/// The credentials of one account, before they are encoded for a request.
pub struct UserPassword {
    pub user: String,
    pub password: String,
}

impl UserPassword {
    /// Makes the credentials for an API token of a Python index.
    pub fn pypi_token(token: String) -> Self {
        Self { user: PYPI_TOKEN_USER.to_owned(), password: token }
    }

    /// Encodes the credentials for HTTP Basic authentication.
    pub fn basic_auth(&self) -> Auth {
        Auth::basic(&self.user, &self.password)
    }
}

impl fmt::Debug for UserPassword {
    /// Leaves out both fields, since the user name may be part of a token too.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserPassword").finish_non_exhaustive()
    }
}
