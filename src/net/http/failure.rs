//! Decides whether a request that got no response is worth repeating.

use std::error::Error;
use std::io;

use anyhow::anyhow;

use crate::net::retry::Transient;
use crate::sys::error::Help;

const DNS_HELP: &str = "check the host name in the URL, the network connection, and HTTPS_PROXY if you need a proxy";
const CERTIFICATE_HELP: &str = "check the host name in the URL and the system's clock. To trust a private certificate \
    authority, add it to the system's certificates or name its file in SSL_CERT_FILE";

/// Turns the cause of a failed `request`, such as `GET https://example.org/a`, into the error to report.
///
/// A host name that does not resolve and a certificate that is not trusted need the user to act, so they are
/// not retried. Every other failure becomes a [`Transient`] error, which the caller's retry loop repeats.
pub fn classify(request: &str, error: &anyhow::Error) -> anyhow::Error {
    let cause = error.root_cause();
    if error.downcast_ref::<reqwest::Error>().is_some_and(reqwest::Error::is_dns) {
        anyhow!("{request} failed: cannot resolve the host name: {cause}").help(DNS_HELP)
    } else if error.chain().any(is_certificate_error) {
        anyhow!("{request} failed: cannot verify the server's certificate: {cause}").help(CERTIFICATE_HELP)
    } else {
        Transient::error(format!("{request} failed: {cause}"))
    }
}

/// Checks whether `error` is, or wraps, the TLS library's refusal of a certificate.
fn is_certificate_error(error: &(dyn Error + 'static)) -> bool {
    // An I/O error does not list the error that it wraps as its source, so a walk along the sources would miss it.
    if let Some(wrapped) = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        return is_certificate_error(wrapped);
    }
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::sync::Arc;

    use reqwest::blocking::ClientBuilder;
    use reqwest::dns::{Name, Resolve, Resolving};
    use reqwest::{Method, Url};
    use rustls::pki_types::PrivateKeyDer;
    use rustls::sign::{CertifiedKey, SingleCertAndKey};

    use super::*;
    use crate::net::http::transport;
    use crate::sys::error::Diagnostic;

    /// A resolver that knows no name, and asks no server.
    #[derive(Debug)]
    struct NoNames;

    impl Resolve for NoNames {
        fn resolve(&self, _: Name) -> Resolving {
            Box::pin(async { Err("no such name".into()) })
        }
    }

    /// Sends a request that must fail, and classifies its error.
    fn failure(client: ClientBuilder, url: &str) -> anyhow::Error {
        let url: Url = url.parse().unwrap();
        let request = client.no_proxy().build().unwrap().get(url.clone());
        classify("GET it", &transport::fetch(request, &Method::GET, &url).unwrap_err())
    }

    /// The error of an HTTPS request to a server on loopback that hands its one connection to `serve`.
    fn failure_against(serve: fn(TcpStream)) -> anyhow::Error {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let client = transport::client_builder();
        let server = std::thread::spawn(move || serve(listener.accept().unwrap().0));
        let error = failure(client, &url);
        server.join().unwrap();
        error
    }

    /// Begins a TLS handshake with bytes that are not a valid certificate.
    fn present_a_bad_certificate(mut connection: TcpStream) {
        // This is an Ed25519 key of 32 zeros in PKCS #8.
        let key = hex::decode(format!("302e020100300506032b657004220420{}", "00".repeat(32))).unwrap();
        let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(Arc::clone(provider));
        let config = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let key = provider.key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.into())).unwrap();
        let certified = CertifiedKey::new(vec![b"not a certificate".to_vec().into()], key);
        let config = config.with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
        let mut tls = rustls::ServerConnection::new(Arc::new(config)).unwrap();
        assert!(tls.complete_io(&mut connection).is_err());
    }

    #[test]
    fn a_host_name_that_does_not_resolve_is_not_retried() {
        let error = failure(transport::client_builder().dns_resolver(Arc::new(NoNames)), "https://localhost");
        assert!(!error.is::<Transient>());
        let expected = Diagnostic::new("GET it failed: cannot resolve the host name: no such name").help(DNS_HELP);
        assert_eq!(Diagnostic::of(&error), expected);
    }

    #[test]
    fn a_certificate_that_is_refused_is_not_retried() {
        let error = failure_against(present_a_bad_certificate);
        assert!(!error.is::<Transient>(), "{error:#}");
        assert!(error.to_string().starts_with("GET it failed: cannot verify the server's certificate: "), "{error:#}");
        assert_eq!(Diagnostic::of(&error).help, [CERTIFICATE_HELP]);
    }

    #[test]
    fn a_connection_that_breaks_during_the_handshake_is_retried() {
        assert!(failure_against(drop).is::<Transient>());
    }

    #[test]
    fn the_words_of_a_message_decide_nothing() {
        assert!(classify("GET it", &anyhow!("dns error: invalid peer certificate")).is::<Transient>());
    }
}
