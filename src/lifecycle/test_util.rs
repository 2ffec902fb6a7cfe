//! Matrices and prune requests for unit tests.

use std::path::Path;

use jiff::civil::{Date, date};

use super::policy::{self, Standing};
use super::prune::{self, NamedVersion, PruneRequest, PruneStep};
use super::test_status::TestStatuses;
use crate::plan::Plan;

/// Four toolkits, which were released in 2017-09, 2018-05, 2018-09 and 2019-02.
pub const OLD_TOOLKITS: &str = "[matrix]\nbackend = 'gpu'\ncuda = [9.0, 9.2, 10.0, 10.1]\n";

/// The day on which the tests run, as far as the code under test knows.
pub const TODAY: Date = date(2019, 6, 19);

/// The statuses of a project that has no output directory.
pub fn nothing_built() -> TestStatuses {
    TestStatuses::read(Path::new("no-such-directory"))
}

/// The standings of the plan's versions on [`TODAY`].
pub fn standings(plan: &Plan) -> Vec<Standing> {
    policy::standings(plan, &nothing_built(), TODAY).unwrap()
}

/// The request of `prune --cuda VERSION…` on [`TODAY`], with 1.4.0 as the last release.
pub fn request(cuda: &[&str]) -> PruneRequest {
    PruneRequest {
        named: cuda.iter().map(|&typed| NamedVersion { axis: "cuda", typed: typed.to_owned() }).collect(),
        skip_notice: false,
        today: TODAY,
        last_release: semver::Version::new(1, 4, 0),
    }
}

/// The request of `prune --now --cuda VERSION…`.
pub fn request_now(cuda: &[&str]) -> PruneRequest {
    PruneRequest { skip_notice: true, ..request(cuda) }
}

/// The steps of a request that is valid.
#[track_caller]
pub fn steps(plan: &Plan, request: &PruneRequest) -> Vec<PruneStep> {
    prune::steps(plan, &standings(plan), request).unwrap()
}
