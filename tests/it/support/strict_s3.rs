//! The rules of Amazon S3 that MinIO does not enforce, and the means to stand in for other stores in front of it.

use super::http::{Request, answer};
use super::servers::{PASSWORD, USER};

/// The answer of the MinIO on that port, unless Amazon S3 would refuse the request.
pub fn forward(request: &Request, port: u16) -> Vec<u8> {
    refusal(request).unwrap_or_else(|| request.forward(port))
}

/// Amazon S3's answer to a request that it refuses, although MinIO takes it.
pub fn refusal(request: &Request) -> Option<Vec<u8>> {
    // An anonymous request has nothing to sign.
    let signed = parameter(request, "X-Amz-SignedHeaders")?;
    for (name, _) in &request.headers {
        let must_be_signed = name == "host" || name == "content-md5" || name.starts_with("x-amz-");
        if must_be_signed && !signed.split(';').any(|it| it == name) {
            let message = format!("There were headers present in the request which were not signed: {name}");
            return Some(error(403, "AccessDenied", &message));
        }
    }
    if request.header("if-none-match").is_some_and(|value| value != "*") && request.writes() {
        return Some(not_implemented(501));
    }
    None
}

/// An error in the XML of S3.
pub fn error(status: u16, code: &str, message: &str) -> Vec<u8> {
    let body = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    answer(status, "content-type: application/xml\r\n", body)
}

pub fn not_implemented(status: u16) -> Vec<u8> {
    error(status, "NotImplemented", "A header you provided implies functionality that is not implemented")
}

fn url(request: &Request) -> reqwest::Url {
    format!("http://{}{}", request.header("host").unwrap(), request.path).parse().unwrap()
}

/// The decoded value of a query parameter.
pub fn parameter(request: &Request, name: &str) -> Option<String> {
    url(request).query_pairs().find(|(known, _)| known == name).map(|(_, value)| value.into_owned())
}

/// A copy that lacks the headers `dropped`, and is signed with MinIO's own keys.
pub fn for_minio(request: &Request, dropped: &[&str]) -> Request {
    let mut request = request.clone();
    request.headers.retain(|(name, _)| !dropped.contains(&name.as_str()));
    request.path = signed_path(&request, USER, PASSWORD, None);
    request
}

/// Whether these temporary keys made the request's signature.
pub fn is_signed_with(request: &Request, id: &str, secret: &str, token: &str) -> bool {
    request.path == signed_path(request, id, secret, Some(token))
}

/// The request's path and query as these keys would have signed them at the same time.
fn signed_path(request: &Request, id: &str, secret: &str, token: Option<&str>) -> String {
    let url = url(request);
    let mut query: Vec<_> = url.query_pairs().filter(|(name, _)| !name.starts_with("X-Amz-")).collect();
    query.sort();
    let names = parameter(request, "X-Amz-SignedHeaders").unwrap();
    let method = match request.method.as_str() {
        "GET" => rusty_s3::Method::Get,
        "HEAD" => rusty_s3::Method::Head,
        "PUT" => rusty_s3::Method::Put,
        "POST" => rusty_s3::Method::Post,
        "DELETE" => rusty_s3::Method::Delete,
        other => panic!("S3 has no method {other}"),
    };
    let signed = rusty_s3::signing::sign(
        &parameter(request, "X-Amz-Date").unwrap().parse().unwrap(),
        method,
        url.clone(),
        id,
        secret,
        token,
        parameter(request, "X-Amz-Credential").unwrap().split('/').nth(2).unwrap(),
        parameter(request, "X-Amz-Expires").unwrap().parse().unwrap(),
        query.iter().map(|(name, value)| (name.as_ref(), value.as_ref())),
        names.split(';').filter_map(|name| Some((name, request.header(name)?))),
    );
    format!("{}?{}", signed.path(), signed.query().unwrap())
}
