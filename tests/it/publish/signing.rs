//! Signatures, judged by gpg.

use crate::support::gpg::Keyring;
use crate::support::{Project, Run, fixture, snapshot};

#[test]
#[ignore = "needs gpg"]
fn files_are_signed_by_the_users_key_and_a_good_signature_is_kept() {
    let keyring = Keyring::new();
    let project = Project::bare();
    project.c_matrix(fixture!("publish/unknown-signing-key.toml"));
    keyring.lend(project.tool("release --to it")).fails(1).says("nothing was published: cannot sign");
    assert!(!project.path("it").exists());

    keyring.lend(project.edit("matrix.toml", "nobody", "release").tool("publish --to it")).ok();
    let check = "for file in it/archives/*.{gz,json} it/simple/*/*.whl; do gpg --verify \"$file.asc\"; done";
    assert_eq!(keyring.lend(project.sh(check)).ok().stderr.matches("Good signature").count(), 5);

    // A CI service has the key in a variable. A signature made now would have another time in it.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let key = keyring.gpg().args(["--armor", "--export-secret-keys"]).ok().stdout;
    project.sh("rm it/archives/*.json.asc").ok();
    let kept = snapshot(project.path("it/simple"));
    project
        .tool("publish --to it")
        .env("XTASK_DIST_SIGNING_KEY", key)
        .env("XTASK_DIST_SIGNING_PASSPHRASE", "open sesame")
        .ok()
        .says(": 1 file ");
    assert_eq!(snapshot(project.path("it/simple")), kept);
    keyring.lend(project.sh(check)).ok();
    project.sh("cd it/archives; cp *.json.asc *cpu.tar.gz.asc").ok();
    keyring.lend(project.tool("publish --to it")).fails(1).says("does not verify");
}
