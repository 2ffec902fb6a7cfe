//! Keeps credentials out of messages and out of child processes.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Mutex;

use super::jobs::lock;

/// The secrets that `redact` hides.
static VALUES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
/// The names of the environment variables that children must not inherit.
static VARIABLES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// The shortest secret that is hidden. A shorter one occurs in ordinary words, and hiding those would reveal it.
const SHORTEST: usize = 5;

/// Hides `secret` in all output from now on.
pub fn remember(secret: &str) {
    let secret = secret.trim();
    if secret.len() >= SHORTEST {
        lock(&VALUES).insert(secret.to_owned());
    }
}

/// Returns the secrets that have been remembered, each before any that it starts with.
pub(super) fn values() -> Vec<String> {
    lock(&VALUES).iter().rev().cloned().collect()
}

/// Sets the environment variables that no child process may see.
pub fn withhold(variables: impl IntoIterator<Item = String>) {
    *lock(&VARIABLES) = variables.into_iter().collect();
}

/// Returns whether child processes are kept from seeing the environment variable `name`.
pub fn is_withheld(name: &str) -> bool {
    lock(&VARIABLES).contains(name)
}

/// Removes the withheld variables from a command's environment.
pub fn withhold_from(command: &mut Command) {
    for variable in lock(&VARIABLES).iter() {
        command.env_remove(variable);
    }
}

/// Replaces each remembered secret in `text` with `***`. It is needed because a server may quote a request.
pub fn redact(text: &str) -> String {
    let mut redacted = text.to_owned();
    // `abcdef` is replaced before its prefix `abcde`, so no tail of the longer secret stays visible.
    for secret in values() {
        redacted = redacted.replace(&secret, "***");
    }
    redacted
}
