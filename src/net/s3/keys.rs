//! The access keys for an S3 bucket, and their renewal if they are temporary.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::role::{Role, RoleKeys};
use crate::sys::{jobs, progress};

/// Keys are renewed this long before they expire, which is also how far S3 lets a client's clock be off.
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_mins(15);

/// The keys that each role has now. All buckets share them, since an identity token may expire long before its keys.
static LEASES: Mutex<BTreeMap<Role, Lease>> = Mutex::new(BTreeMap::new());

/// The credentials that sign S3 requests.
#[derive(Clone)]
pub struct Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
    /// The session token, which temporary keys have.
    pub token: Option<String>,
}

impl fmt::Debug for Keys {
    /// Leaves out the secret key and the token.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").field("access_key_id", &self.access_key_id).finish_non_exhaustive()
    }
}

/// Where a bucket's keys come from.
#[derive(Debug)]
pub enum KeySource {
    /// The user gave the keys themselves.
    Fixed(Keys),
    /// A service issues temporary keys. It is first asked when a request needs them.
    Role(Role),
}

impl KeySource {
    /// Returns keys that are valid now, and renews temporary ones that are about to expire.
    pub(super) fn current(&self) -> Result<Keys> {
        let role = match self {
            Self::Fixed(keys) => return Ok(keys.clone()),
            Self::Role(role) => role,
        };
        // The lock is held during a renewal, so that parallel uploads wait for one instead of each asking.
        let mut leases = jobs::lock(&LEASES);
        let lease = Lease::renewed(leases.get(role), Timestamp::now, || role.fetch_keys())?;
        let keys = lease.issued.keys.clone();
        leases.insert(role.clone(), lease);
        Ok(keys)
    }
}

/// A role's keys, with the time from which new ones are asked for.
#[derive(Clone, Debug)]
struct Lease {
    issued: RoleKeys,
    renew_at: Timestamp,
}

impl Lease {
    /// Short-lived keys are kept for half of their remaining time, so that not every request renews them.
    fn new(issued: RoleKeys, now: Timestamp) -> Self {
        let renew_at = match issued.expires_at {
            Some(expiry) => expiry - (expiry.duration_since(now) / 2).min(RENEWAL_MARGIN),
            None => Timestamp::MAX,
        };
        Self { issued, renew_at }
    }

    /// Returns the lease to use from now on. If `fetch` fails, the old keys are used for as long as they are valid.
    fn renewed(
        old: Option<&Self>,
        now: impl Fn() -> Timestamp,
        fetch: impl FnOnce() -> Result<RoleKeys>,
    ) -> Result<Self> {
        if let Some(old) = old
            && now() < old.renew_at
        {
            return Ok(old.clone());
        }
        match (fetch(), old) {
            (Ok(issued), _) => Ok(Self::new(issued, now())),
            (Err(error), Some(old)) if old.issued.expires_at.is_some_and(|expiry| now() < expiry) => {
                progress::warn(format!("the S3 keys expire soon, and were not renewed: {error:#}"));
                Ok(Self::new(old.issued.clone(), now()))
            }
            (Err(error), _) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    fn minute(number: i64) -> Timestamp {
        Timestamp::from_second(number * 60).unwrap()
    }

    fn issued(id: &str, expiry: Option<i64>) -> RoleKeys {
        let keys = Keys { access_key_id: id.to_owned(), secret_access_key: String::new(), token: None };
        RoleKeys { keys, expires_at: expiry.map(minute) }
    }

    /// The keys in use at a minute, if the old ones were issued at minute 0.
    fn used_at(now: i64, expiry: Option<i64>, fetched: Result<RoleKeys>) -> Result<String> {
        let old = Lease::new(issued("old", expiry), minute(0));
        Ok(Lease::renewed(Some(&old), || minute(now), || fetched)?.issued.keys.access_key_id)
    }

    #[test]
    fn keys_are_renewed_before_they_expire_but_not_at_once() {
        let used = |now, expiry| used_at(now, expiry, Ok(issued("new", Some(999)))).unwrap();
        assert_eq!([used(44, Some(60)), used(45, Some(60))], ["old", "new"]);
        assert_eq!([used(4, Some(10)), used(5, Some(10))], ["old", "new"]);
        assert_eq!(used(100_000, None), "old");
    }

    #[test]
    fn a_failed_renewal_is_an_error_only_once_the_keys_have_expired() {
        assert_eq!(used_at(59, Some(60), Err(anyhow!("down"))).unwrap(), "old");
        assert_eq!(used_at(60, Some(60), Err(anyhow!("down"))).unwrap_err().to_string(), "down");
    }
}
