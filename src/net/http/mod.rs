//! An HTTP client with streamed bodies, timeouts on stalls, and credentials that stay with their origin.

mod auth;
mod failure;
mod multipart;
mod request;
mod response;
mod transport;
mod url;

pub use reqwest::{Method, Url};

pub use self::auth::Auth;
pub use self::multipart::{Field, form};
pub use self::request::Request;
pub use self::response::Response;
pub use self::url::{below, display_url, is_loopback};
