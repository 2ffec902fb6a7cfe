//! What differs between the operating systems that this program runs on. Both files have the same functions.
//!
//! Only Linux builds. The others run what needs no compiler, so some functions there do less, and say so.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

/// What the file system says about a file, besides its size. Times are seconds and nanoseconds since 1970.
#[derive(Clone, Copy, Debug)]
pub struct FileFacts {
    pub device: u64,
    pub inode: u64,
    /// How many hard links it has. Windows does not tell.
    pub links: u64,
    pub accessed: (i64, i64),
    pub modified: (i64, i64),
    /// When it was last written, linked or renamed, which no program can set back. Windows does not tell.
    pub changed: Option<(i64, i64)>,
}

/// A running process.
#[derive(Debug)]
pub struct Process {
    pub id: u32,
    pub parent: u32,
    /// The id of the process that leads its group.
    pub group: u32,
}

/// How firmly a process is told to end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Firmness {
    Ask,
    Force,
}
