//! Keeps credentials out of messages and out of child processes.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Mutex;

use super::jobs::lock;

static VALUES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static VARIABLES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A shorter text than this is part of too many words, and blanking it would only reveal it.
const SHORTEST: usize = 5;

pub fn remember(secret: &str) {
    lock(&VALUES).extend(Some(secret.trim().to_owned()).filter(|secret| secret.len() >= SHORTEST));
}

/// No child process sees this variable from now on.
pub fn withhold(variable: &str) {
    lock(&VARIABLES).insert(variable.to_owned());
}

pub fn withhold_from(command: &mut Command) {
    for variable in lock(&VARIABLES).iter() {
        command.env_remove(variable);
    }
}

/// A server may quote a request in its answer.
pub fn redact(text: &str) -> String {
    lock(&VALUES).iter().rev().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
}
