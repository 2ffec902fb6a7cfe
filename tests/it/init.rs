//! `init`, which writes a matrix for a crate.

use crate::support::{Project, Run, read, strings};

#[test]
fn init_finds_the_member_with_a_c_api_and_its_backends_and_never_overwrites() {
    let project = Project::bare();
    project.tool("init").fails(2).says("there is no Cargo.toml");
    project.copy_fixture("init/workspace");
    // The member's name has quotes, which `init` must escape.
    fs_err::rename(project.path("ffi"), project.path(r#"the "ffi""#)).unwrap();
    project.tool("init").ok();
    assert_eq!(strings(&project.tool("list --json").ok().json()["variants"], "name"), ["cpu", "mkl", "gpu-cu130"]);
    let matrix = read(project.path("matrix.toml"));
    for line in [
        "features = [\"use-nvidia\"]\ncomponents = [\"nvcc\", \"gcc\"]",
        "features = [\"with_cudnn\"]",
        "features = [\"intel-mkl\"]",
        "# license =",
    ] {
        assert!(matrix.contains(line), "{matrix}");
    }
    project.tool("doctor").ok();
    project.tool("init").fails(2).says("already exists");
    assert_eq!(read(project.path("matrix.toml")), matrix);

    // Without the SDKs, so that this needs no network.
    let plain =
        matrix.replace(", \"mkl\", \"gpu\"", "").replace("\ncuda =", "\n# cuda =").replace("\ncudnn =", "\n# cudnn =");
    project.matrix(plain).tool("release").ok();
    assert_eq!(project.sh("cd dist/stage/*/include; find . -type f").ok().stdout, "./ffi/api.h\n");
}
