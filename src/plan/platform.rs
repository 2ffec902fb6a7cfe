//! The platforms, and how each ecosystem spells them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::sys::text::{self, serde_as_text};

/// An operating system and a processor that libraries are built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, VariantArray)]
#[serde(try_from = "String", into = "String")]
pub enum Platform {
    LinuxX86_64,
    LinuxAarch64,
}

/// What a platform is called in each of the tools and formats that we deal with.
#[derive(Debug)]
pub struct PlatformNames {
    /// Our own name for it, as in `--platform`.
    pub name: &'static str,
    /// The processor, as the kernel, wheels and Julia name it.
    pub arch: &'static str,
    /// Rust's target triple.
    pub triple: &'static str,
    /// The subdirectory of a conda channel.
    pub conda: &'static str,
    /// The classifier that os-maven-plugin gives it.
    pub maven: &'static str,
    /// The architecture of an OCI image.
    pub oci: &'static str,
    /// The `e_machine` of an ELF file.
    pub elf_machine: u16,
    /// Where programs look for glibc's dynamic loader, relative to the root.
    pub loader: &'static str,
}

/// Platforms that are not supported yet, and that a project may therefore not define as its own.
const RESERVED: [&str; 4] = ["linux-armv7", "android-aarch64", "macos-aarch64", "windows-x86_64"];

impl Platform {
    /// Returns every supported platform.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    pub fn names(self) -> &'static PlatformNames {
        match self {
            Self::LinuxX86_64 => &PlatformNames {
                name: "linux-x86_64",
                arch: "x86_64",
                triple: "x86_64-unknown-linux-gnu",
                conda: "linux-64",
                maven: "linux-x86_64",
                oci: "amd64",
                elf_machine: 62,
                loader: "lib64/ld-linux-x86-64.so.2",
            },
            Self::LinuxAarch64 => &PlatformNames {
                name: "linux-aarch64",
                arch: "aarch64",
                triple: "aarch64-unknown-linux-gnu",
                conda: "linux-aarch64",
                maven: "linux-aarch_64",
                oci: "arm64",
                elf_machine: 183,
                loader: "lib/ld-linux-aarch64.so.1",
            },
        }
    }

    /// Returns whether `name` is reserved for a platform that is not supported yet.
    pub fn is_reserved(name: &str) -> bool {
        RESERVED.contains(&name)
    }
}

impl FromStr for Platform {
    type Err = String;

    /// Parses our own name for a platform, or Rust's, Maven's or Docker's.
    fn from_str(text: &str) -> Result<Self, String> {
        for platform in Self::all() {
            let names = platform.names();
            if [names.name, names.triple, names.maven].contains(&text) || text.strip_prefix("linux-") == Some(names.oci)
            {
                return Ok(platform);
            }
        }
        let state = if Self::is_reserved(text) { "is reserved, but not supported" } else { "is unknown" };
        Err(format!("the platform `{text}` {state}: use {}", text::join(Self::all(), " or ")))
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.names().name)
    }
}

serde_as_text!(Platform);
