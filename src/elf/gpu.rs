//! Finds CUDA code in a library's bytes: PTX text, cubins, and the entries of nvcc's fat binaries.

use std::collections::BTreeSet;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::sys::version::NumericVersion;

const EM_CUDA: u64 = 190;
const FAT_BINARY: [u8; 8] = [0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0];

/// Architectures are compute capabilities without the dot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuCode {
    pub native: BTreeSet<u32>,
    pub ptx: BTreeSet<u32>,
    /// The newest PTX language version, which decides the driver that can compile it.
    pub ptx_version: Option<NumericVersion>,
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    Some(bytes.get(at..at.checked_add(width)?)?.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

impl GpuCode {
    pub fn scan(bytes: &[u8]) -> Self {
        let mut code = Self::default();
        for at in memmem::find_iter(bytes, b".version ") {
            code.read_ptx(&bytes[at..bytes.len().min(at + 80)]);
        }
        for at in memmem::find_iter(bytes, b"\x7fELF") {
            code.read_cubin(&bytes[at..]);
        }
        for at in memmem::find_iter(bytes, &FAT_BINARY) {
            code.read_fat_binary(&bytes[at..]);
        }
        code
    }

    pub fn is_empty(&self) -> bool {
        self.native.is_empty() && self.ptx.is_empty()
    }

    fn add_ptx(&mut self, arch: u32, version: NumericVersion) {
        self.ptx.insert(arch);
        self.ptx_version = self.ptx_version.take().max(Some(version));
    }

    fn read_ptx(&mut self, start: &[u8]) -> Option<()> {
        let text = String::from_utf8_lossy(start);
        let [_, version, ".target", target] = text.split_whitespace().take(4).collect::<Vec<_>>()[..] else {
            return None;
        };
        let digits = target.strip_prefix("sm_")?.split(|c: char| !c.is_ascii_digit()).next()?;
        self.add_ptx(digits.parse().ok()?, version.parse().ok()?);
        Some(())
    }

    fn read_cubin(&mut self, header: &[u8]) -> Option<()> {
        (number(header, 4, 1)? == 2 && number(header, 18, 2)? == EM_CUDA).then_some(())?;
        // The architecture is the lowest byte of e_flags up to ELF ABI version 7, and the next from 8 on.
        let at = if number(header, 8, 1)? >= 8 { 49 } else { 48 };
        self.native.insert(number(header, at, 1)? as u32);
        Some(())
    }

    /// Payloads may be compressed, but each entry's header is not.
    fn read_fat_binary(&mut self, bytes: &[u8]) -> Option<()> {
        let mut rest = bytes.get(16..)?.get(..usize::try_from(number(bytes, 8, 8)?).ok()?)?;
        loop {
            let (header, arch) = (number(rest, 4, 4).filter(|size| *size >= 32)?, number(rest, 28, 4)? as u32);
            match number(rest, 0, 2)? {
                1 => self.add_ptx(arch, NumericVersion::new(&[number(rest, 26, 2)?, number(rest, 24, 2)?])),
                2 => drop(self.native.insert(arch)),
                _ => {}
            }
            rest = rest.get(usize::try_from(header.checked_add(number(rest, 8, 8)?)?).ok()?..)?;
        }
    }
}
