//! The support policy, which says when a version is due.

use super::{OLD, in_state};
use crate::support::{Project, Run, fixture};

/// The old toolkits, with these keys in `[support]`.
fn with_policy(keys: &str) -> Project {
    Project::unbuilt(&format!("{OLD}[support]\n{keys}"))
}

#[test]
fn a_version_is_due_when_no_rule_that_is_set_keeps_it() {
    let policies = [
        ("", ""),
        ("transition-months = 12", "9.0"),
        (
            "majors = 2
             latest-minor = true",
            "9.0 10.0",
        ),
        ("majors = 1", "9.0 9.2"),
        ("majors = 0", "9.0 9.2 10.0"),
        ("latest-minor = true", "9.0 10.0"),
        (
            "majors = 1
             transition-months = 12",
            "9.0",
        ),
        (
            "majors = 1
             [support.cuda]
             majors = 2",
            "",
        ),
        (
            "[support.cudnn]
             majors = 1",
            "",
        ),
    ];
    for (policy, due) in policies {
        assert_eq!(in_state(&with_policy(policy), "2019-06-19", "due"), due, "{policy}");
    }
}

#[test]
fn a_month_counts_from_its_first_day_and_check_fails_from_then_on() {
    // 9.2 came out in May 2018.
    let project = with_policy("transition-months = 12");
    project.tool("support --check --as-of 2019-04-30").ok().says("it is kept until 2019-05-01");
    project.tool("support --check --as-of 2019-05-01").fails(1).says("overdue: CUDA 9.0");
    let by_major = with_policy(fixture!("lifecycle/newest-major-and-minor.toml")).tool("support --json").ok().json();
    assert_eq!([0, 1, 2].map(|at| by_major["versions"][at]["due"].clone()), ["2018-05-01", "2018-09-01", "2019-02-01"]);
    project.tool("support --as-of 19.6.2019").fails(2).says("is not a valid date");
}

#[test]
fn mistakes_in_the_policy_and_its_records_point_at_their_line() {
    let cases = [
        (
            "[support]
             major = 1",
            15,
            "did you mean `majors`?",
        ),
        (
            "[support.cuda]
             notice_months = 1",
            15,
            "did you mean `notice-months`?",
        ),
        (
            "[support]
             majors = -1",
            15,
            "not a whole number",
        ),
        (
            "[support.cuda.'9.2']
             dropped = 2019-01-01
             last-release = '1.0.0'",
            14,
            "CUDA 9.2 is dropped, and [matrix] lists it",
        ),
        (
            "[support.cuda.'9.3']
             removal = 2019-01-01",
            14,
            "unknown cuda `9.3`",
        ),
    ];
    for (table, line, message) in cases {
        Project::unbuilt(&format!("{OLD}{table}"))
            .tool("support")
            .fails(2)
            .says(&format!("matrix.toml:{line}:"))
            .says(message);
    }
}
