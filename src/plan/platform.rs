//! The platforms, and how each ecosystem spells them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Platform {
    LinuxX86_64,
    LinuxAarch64,
}

pub struct Spellings {
    pub name: &'static str,
    /// As the kernel, wheels and Julia name the processor.
    pub arch: &'static str,
    pub triple: &'static str,
    pub conda: &'static str,
    pub maven: &'static str,
    pub oci: &'static str,
    pub elf_machine: u16,
    /// Where programs look for glibc's dynamic loader.
    pub loader: &'static str,
}

const TABLE: [Spellings; 2] = [
    Spellings {
        name: "linux-x86_64",
        arch: "x86_64",
        triple: "x86_64-unknown-linux-gnu",
        conda: "linux-64",
        maven: "linux-x86_64",
        oci: "amd64",
        elf_machine: 62,
        loader: "lib64/ld-linux-x86-64.so.2",
    },
    Spellings {
        name: "linux-aarch64",
        arch: "aarch64",
        triple: "aarch64-unknown-linux-gnu",
        conda: "linux-aarch64",
        maven: "linux-aarch_64",
        oci: "arm64",
        elf_machine: 183,
        loader: "lib/ld-linux-aarch64.so.1",
    },
];

const RESERVED: [&str; 4] = ["linux-armv7", "android-aarch64", "macos-aarch64", "windows-x86_64"];

impl Platform {
    pub const ALL: [Self; 2] = [Self::LinuxX86_64, Self::LinuxAarch64];

    pub fn names(self) -> &'static Spellings {
        &TABLE[self as usize]
    }

    pub fn is_reserved(name: &str) -> bool {
        RESERVED.contains(&name)
    }
}

impl FromStr for Platform {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spells = |it: &Spellings| [it.name, it.triple, it.maven, &format!("linux-{}", it.oci)].contains(&text);
        Self::ALL.into_iter().find(|platform| spells(platform.names())).ok_or_else(|| {
            let state = if Self::is_reserved(text) { "is reserved, but not supported" } else { "is unknown" };
            format!("the platform `{text}` {state}: use {}", crate::sys::text::join(Self::ALL, " or "))
        })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.names().name)
    }
}

crate::sys::text::serde_as_text!(Platform);
