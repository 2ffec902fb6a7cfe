//! SBOMs and signatures, judged by outside tools.

use std::process::Command;

use crate::support::clients::tool;
use crate::support::real::RELEASE;
use crate::support::{Project, Run, snapshot};

/// A keyring with one key, whose passphrase is `open sesame`.
pub struct Keyring(tempfile::TempDir);

impl Keyring {
    pub fn new() -> Self {
        let keyring = Self(tempfile::tempdir().unwrap());
        // Without this, each use of the key takes a calibrated part of a second.
        crate::support::write(keyring.0.path().join("gpg-agent.conf"), "s2k-count 65536\n");
        keyring.gpg().args(["--quick-gen-key", "release@example.org", "ed25519", "sign"]).ok();
        keyring
    }

    pub fn gpg(&self) -> Command {
        let mut gpg = Command::new("gpg");
        gpg.env("GNUPGHOME", self.0.path()).args([
            "--batch",
            "--pinentry-mode=loopback",
            "--passphrase",
            "open sesame",
        ]);
        gpg
    }

    pub fn lend(&self, mut command: Command) -> Command {
        command.env("GNUPGHOME", self.0.path()).env("XTASK_DIST_SIGNING_PASSPHRASE", "open sesame");
        command
    }
}

impl Drop for Keyring {
    fn drop(&mut self) {
        self.lend(Command::new("gpgconf")).args(["--kill", "gpg-agent"]).ran();
    }
}

#[test]
#[ignore = "needs gpg"]
fn files_are_signed_by_the_users_key_and_a_good_signature_is_kept() {
    let (keyring, project) = (Keyring::new(), Project::bare());
    project.c_matrix("[sign]\nkey = 'nobody@example.org'\n[publish.it]\nkind = 'dir'\npath = 'it'");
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

#[test]
#[ignore = "needs network, cyclonedx"]
fn the_sbom_is_valid_and_lists_crates_sdks_and_compilers_with_licences() {
    let script = "import json, sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
text = open(sys.argv[1]).read()
assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None, JsonStrictValidator(SchemaVersion.V1_6).validate_str(text)
for it in json.loads(text)['components']: print(it['purl'], it['licenses'])";
    let listed =
        Command::new(tool("cyclonedx/bin/python")).args(["-c", script]).arg(RELEASE.0.artifact("sbom", "gpu-cu101")).ok();
    let listed = listed
        .says("pkg:conda/cudatoolkit@10.1.243?")
        .says("pkg:conda/cudnn@7.6.5.32?")
        .says("pkg:generic/rustc@")
        .says("pkg:generic/gcc@");
    // `cc` only runs in the build script.
    listed.says("pkg:cargo/matrixmultiply@").says("{'expression': 'MIT OR Apache-2.0'}").never_says("pkg:cargo/cc@");
}
