//! The result of checking credentials without changing anything.

/// What a check of the permission to write has shown, if it did not fail.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Granted,
    /// Nothing short of an upload would prove the permission. The text says why.
    NotChecked(String),
}
