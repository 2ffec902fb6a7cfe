//! Finds other tools' files in the home directory, and reads those in INI format: `.pypirc` and AWS's credentials.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use ini::{Ini, ParseOption, Properties};

use super::user_password::{PYPI_TOKEN_USER, UserPassword};
use crate::net::http::Url;
use crate::net::s3::Keys;
use crate::sys::{env, files, text_file};

/// Returns the path in the environment variable `variable`, or else `default` in the home directory.
///
/// Returns `None` if the chosen file does not exist. A variable that names a missing file does not fall back.
pub fn find(variable: &str, default: &str) -> Option<PathBuf> {
    let path = match std::env::var_os(variable) {
        Some(path) => PathBuf::from(path),
        None => std::env::home_dir()?.join(default),
    };
    if path.is_file() { Some(path) } else { None }
}

/// Reads an INI file as Python's `configparser` does. A missing file counts as an empty one.
fn read_ini(path: Option<PathBuf>) -> Result<Ini> {
    let Some(path) = path else { return Ok(Ini::new()) };
    let options = ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        enabled_indented_mutiline_value: true,
        ..ParseOption::default()
    };
    let parsed = Ini::load_from_str_opt(&text_file::read(&path)?.text, options);
    // The parser's own message could quote a secret.
    parsed.map_err(|error| anyhow!("cannot read line {} of {}", error.line, files::display(&path)))
}

/// Reads the credentials that `.pypirc` has for the destination with this name and upload URL.
pub fn pypirc_login(name: &str, url: &Url) -> Result<Option<UserPassword>> {
    let pypirc = read_ini(find("XTASK_DIST_PYPIRC", ".pypirc"))?;
    let Some(section) = pypirc_section(&pypirc, name, url) else { return Ok(None) };
    let Some(password) = section.get("password") else { return Ok(None) };
    let user = section.get("username").unwrap_or(PYPI_TOKEN_USER);
    Ok(Some(UserPassword { user: user.to_owned(), password: password.to_owned() }))
}

/// Finds the section called `name`, unless it is for another server, or else the first section for `url`.
fn pypirc_section<'a>(pypirc: &'a Ini, name: &str, url: &Url) -> Option<&'a Properties> {
    if let Some(section) = pypirc.section(Some(name))
        && repository_url(section).is_none_or(|repository| repository.origin() == url.origin())
    {
        return Some(section);
    }
    let mut sections = pypirc.iter().map(|(_, section)| section);
    sections.find(|section| is_for_url(section, url))
}

/// Returns whether the `repository` of a section of `.pypirc` is `url`, apart from a trailing slash.
fn is_for_url(section: &Properties, url: &Url) -> bool {
    let Some(repository) = repository_url(section) else { return false };
    repository.as_str().trim_end_matches('/') == url.as_str().trim_end_matches('/')
}

/// Returns the `repository` of a section of `.pypirc`, if it has a valid one.
fn repository_url(section: &Properties) -> Option<Url> {
    section.get("repository")?.trim().parse().ok()
}

/// Reads the keys of the profile `AWS_PROFILE`, or else of `default`, from AWS's credentials file.
pub fn aws_keys() -> Result<Option<Keys>> {
    let file = read_ini(find("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"))?;
    let profile = env::credential("AWS_PROFILE").unwrap_or_else(|| "default".to_owned());
    Ok(profile_keys(&file, &profile))
}

fn profile_keys(file: &Ini, profile: &str) -> Option<Keys> {
    Some(Keys {
        access_key_id: file.get_from(Some(profile), "aws_access_key_id")?.to_owned(),
        secret_access_key: file.get_from(Some(profile), "aws_secret_access_key")?.to_owned(),
        token: file.get_from(Some(profile), "aws_session_token").map(str::to_owned),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PYPIRC: &str = "[bare]\npassword = one\n\
        [team]\nrepository = https://team.example.org/upload/\npassword = two\n\
        [other]\nrepository = https://other.example.org/\npassword = three";

    fn password(name: &str, url: &str) -> Option<String> {
        let pypirc = Ini::load_from_str(PYPIRC).unwrap();
        Some(pypirc_section(&pypirc, name, &url.parse().unwrap())?["password"].to_owned())
    }

    #[test]
    fn a_pypirc_section_is_found_by_name_or_by_url() {
        assert_eq!(password("bare", "https://team.example.org/upload").unwrap(), "one");
        assert_eq!(password("team", "https://team.example.org/elsewhere").unwrap(), "two");
        assert_eq!(password("unlisted", "https://team.example.org/upload").unwrap(), "two");
    }

    #[test]
    fn a_password_never_goes_to_another_server_than_its_section_names() {
        assert_eq!(password("team", "https://other.example.org").unwrap(), "three");
        assert_eq!(password("team", "https://example.org"), None);
    }
}
