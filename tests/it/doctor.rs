//! `doctor`, which says what a host lacks.

use crate::support::{Project, Run, fixture};

#[test]
fn doctor_reports_everything_at_once() {
    let project = Project::bare().with_crate(&["cuda"]);
    project.matrix(fixture!("doctor/faulty-matrix.toml"));
    project.sh(fixture!("doctor/few-programs.sh")).ok();
    let mut ran = project.tool("doctor").env("PATH", project.path("bin")).fails(1).never_says("`ar`");
    let expected = [
        "missing: `cc` is not installed",
        "missing: `objcopy` is not installed",
        "missing: `gpg` is not installed",
        "missing (mkl): backend mkl turns on the feature `mkl`, which the crate lacks",
        "missing (gpu-cu90): there is no package of CUDA 9.0",
        "missing (gpu-cu100): there is no SDK at /nonexistent/cuda",
        "missing (gpu-cu102): `${NOT_SET}` needs the environment variable NOT_SET",
        "note (gpu-cu101): the CUDA 10.1 that is fetched has no nvcc",
        "note (gpu-cu90, gpu-cu100, gpu-cu101, gpu-cu102): it stays untested here",
        "fix: run `xtask-dist sdk lock`",
    ];
    for line in expected {
        ran = ran.says(line);
    }
}
