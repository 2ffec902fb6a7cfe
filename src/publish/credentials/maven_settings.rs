//! Reads the servers of Maven's `settings.xml`, whose values may refer to environment variables as `${env.NAME}`.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::config_files;
use super::user_password::UserPassword;
use crate::plan::destination::DestinationSettings;
use crate::sys::error::Help;
use crate::sys::{env, text_file, xml};

/// What a reference to an environment variable starts with. A `}` ends it.
const REFERENCE_START: &str = "${env.";

/// The root element of `settings.xml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct MavenSettings {
    servers: ServersElement,
}

/// The `<servers>` element.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ServersElement {
    server: Vec<ServerElement>,
}

/// The credentials of one `<server>`, as they were written.
#[derive(Deserialize)]
struct ServerElement {
    id: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

impl fmt::Debug for ServerElement {
    /// Leaves out the credentials.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerElement").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Returns the user's `settings.xml`, if there is one.
pub fn path() -> Option<PathBuf> {
    config_files::find("XTASK_DIST_MAVEN_SETTINGS", ".m2/settings.xml")
}

fn read_servers(path: &Path) -> Result<Vec<ServerElement>> {
    Ok(xml::read::<MavenSettings>(path)?.servers.server)
}

/// Reads the user name and password of the server whose id is the destination's `server-id`.
///
/// Returns `None` unless that server has both. Fails if the password is encrypted, which Maven writes as `{...}`.
pub fn login(destination: &DestinationSettings) -> Result<Option<UserPassword>> {
    let Some(path) = path() else { return Ok(None) };
    let id = destination.server_id.as_str();
    let server = read_servers(&path)?.into_iter().find(|server| server.id.as_deref().map(str::trim) == Some(id));
    let Some(ServerElement { username: Some(user), password: Some(password), .. }) = server else { return Ok(None) };
    let password = password.trim();
    if password.starts_with('{') && password.ends_with('}') {
        let error = anyhow!("the password of the server `{id}` in settings.xml is encrypted");
        let prefix = destination.variable_prefix();
        return Err(error.help(format!("write it as ${{env.NAME}}, or set {prefix}_PASSWORD")));
    }
    let user = expand(user.trim(), id, env::credential)?;
    let password = expand(password, id, env::credential)?;
    Ok(Some(UserPassword { user, password }))
}

/// Replaces each `${env.NAME}` in a value of the server `id` with what `lookup` gives for that name.
fn expand(value: &str, id: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String> {
    let server = format!("the server `{id}` in settings.xml");
    let mut pieces = value.split(REFERENCE_START);
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').with_context(|| format!("{server} has a `${{` without a `}}`"))?;
        expanded += &lookup(name).with_context(|| format!("{server} needs the environment variable {name}"))?;
        expanded += rest;
    }
    Ok(expanded)
}

/// Returns the environment variables that the passwords in a `settings.xml` refer to, to hide them from builds.
///
/// It never fails, because a build does not need the file. A file that cannot be parsed is searched as plain text.
pub fn password_variables(path: &Path) -> Vec<String> {
    let passwords = match read_servers(path) {
        Ok(servers) => servers.into_iter().filter_map(|server| server.password).collect(),
        Err(_) => passwords_in_text(&text_file::read_code(path).unwrap_or_default()),
    };
    let mut names = Vec::new();
    for password in &passwords {
        for reference in password.split(REFERENCE_START).skip(1) {
            if let Some((name, _)) = reference.split_once('}') {
                names.push(name.to_owned());
            }
        }
    }
    names
}

/// Finds the text from each `<password` to the next closing tag of any name, since `</password>` may be malformed.
///
/// The rest of the file is ignored: it may refer to variables that builds need, such as `HOME`.
fn passwords_in_text(text: &str) -> Vec<String> {
    // Without its NULs, UTF-16 that has no byte-order mark can be searched like ASCII.
    let text = text.replace('\0', "");
    let mut passwords = Vec::new();
    for rest in text.split("<password").skip(1) {
        let end = rest.find("</").unwrap_or(rest.len());
        passwords.push(rest[..end].to_owned());
    }
    passwords
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    const SETTINGS: &str = "<settings><localRepository>${env.HOME}/m2</localRepository><servers>\
        <server><id>a</id><password>${env.FIRST}</password><username>${env.USER}</username></server>\
        <server><id>b</id><password>\n<![CDATA[${env.SECOND}-${env.THIRD}]]></password></server>\
        </servers></settings>";

    fn variables_in(bytes: &[u8]) -> Vec<String> {
        let dir = files::private_temp_dir().unwrap();
        let path = dir.path().join("settings.xml");
        files::write(&path, bytes).unwrap();
        password_variables(&path)
    }

    #[test]
    fn only_the_variables_of_passwords_are_found() {
        assert_eq!(variables_in(SETTINGS.as_bytes()), ["FIRST", "SECOND", "THIRD"]);
    }

    #[test]
    fn they_are_also_found_in_a_file_that_cannot_be_parsed() {
        let truncated = SETTINGS.split("]]>").next().unwrap().as_bytes().to_vec();
        let misspelled = SETTINGS.replace("</password>", "</pasword>").into_bytes();
        let undeclared_latin1 = [b"<!-- \xe9 -->", SETTINGS.as_bytes()].concat();
        let unmarked_utf16 = SETTINGS.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [truncated, misspelled, undeclared_latin1, unmarked_utf16] {
            assert_eq!(variables_in(&bytes), ["FIRST", "SECOND", "THIRD"]);
        }
    }

    #[test]
    fn references_are_replaced_and_errors_do_not_quote_the_value() {
        let expanded = |value| expand(value, "a", |name| (name == "SET").then(|| "1".to_owned()));
        assert_eq!(expanded("x${env.SET}y${env.SET}").unwrap(), "x1y1");
        let unset = expanded("secret${env.UNSET}").unwrap_err().to_string();
        assert_eq!(unset, "the server `a` in settings.xml needs the environment variable UNSET");
        let unclosed = expanded("${env.secret").unwrap_err().to_string();
        assert_eq!(unclosed, "the server `a` in settings.xml has a `${` without a `}`");
    }
}
