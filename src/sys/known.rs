//! The digests of files, remembered for as long as `stat` shows that a file has not been written.
//!
//! File times move in ticks, so a second write within one tick leaves them as they were. A digest is
//! therefore remembered only with times that lay a tick in the past before the file was read.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::digest::{Hashing, Sha256};
use super::{files, memo};

/// Twice the kernel's longest.
const TICK: Duration = Duration::from_millis(20);
/// A smaller file is read about as fast as a memo.
pub const WORTH_A_MEMO: u64 = 64 << 10;

/// What `stat` says of a file. Times are seconds and nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stat {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    /// No program can set this back, but a new name or link moves it too.
    changed: (i64, i64),
}

impl Stat {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::from)
    }

    fn question(&self) -> impl Serialize {
        ("file", self.device, self.inode)
    }

    /// Whether any write from `now` on will show.
    fn is_settled(&self, now: SystemTime) -> bool {
        let Ok(past) = (now - TICK).duration_since(UNIX_EPOCH) else { return false };
        self.modified.max(self.changed) < (past.as_secs().cast_signed(), past.subsec_nanos().into())
    }

    /// Whether it is the same file, with at most its names changed since.
    fn is_unwritten(&self, later: &Self) -> bool {
        *later == Self { changed: later.changed, ..*self }
    }
}

impl From<&std::fs::Metadata> for Stat {
    fn from(meta: &std::fs::Metadata) -> Self {
        let (modified, changed) = ((meta.mtime(), meta.mtime_nsec()), (meta.ctime(), meta.ctime_nsec()));
        Self { device: meta.dev(), inode: meta.ino(), size: meta.len(), modified, changed }
    }
}

/// A file's content at one moment.
#[derive(Clone, Copy)]
pub struct Known {
    pub sha256: Sha256,
    pub size: u64,
    /// Absent if a later write might not show.
    stat: Option<Stat>,
}

impl Known {
    pub fn read(path: &Path) -> Result<Self> {
        // Opening, unlike `stat` alone, makes a network file system ask its server.
        let (now, file) = (SystemTime::now(), fs_err::File::open(path)?);
        let stat = Stat::from(&file.metadata()?);
        let kept = (stat.size >= WORTH_A_MEMO).then(|| memo::recall::<(Stat, Sha256)>(&stat.question())).flatten();
        if let Some((_, sha256)) = kept.filter(|(kept, _)| *kept == stat) {
            return Ok(Self { sha256, size: stat.size, stat: Some(stat) });
        }
        let (sha256, size) = Sha256::of_reader(&file)?;
        let is_steady = stat.is_settled(now) && stat == Stat::from(&file.metadata()?);
        Ok(Self::remembered(sha256, size, Some(stat).filter(|_| is_steady)))
    }

    /// As `files::write_with`.
    pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let (sha256, size) = files::write_with(path, |writer| {
            let mut hashing = Hashing::new(writer);
            fill(&mut hashing).map(|()| hashing.finish())
        })?;
        Ok(Self::written(path, sha256, size))
    }

    /// For a file that this run has just written. It is dated a tick back, so that the next write shows at once.
    fn written(path: &Path, sha256: Sha256, size: u64) -> Self {
        let dated = fs_err::File::open(path).and_then(|file| file.file().set_modified(SystemTime::now() - TICK));
        Self::remembered(sha256, size, dated.ok().and_then(|()| Stat::of(path)))
    }

    fn remembered(sha256: Sha256, size: u64, stat: Option<Stat>) -> Self {
        // A file system that keeps whole seconds has a longer tick, or like squashfs no real times at all.
        let stat = stat.filter(|stat| stat.changed.1 != 0);
        stat.filter(|_| size >= WORTH_A_MEMO).inspect(|stat| memo::keep(&stat.question(), &(stat, sha256)));
        Self { sha256, size, stat }
    }

    /// Keeps the digest remembered after this run has renamed or linked the file, which is now at `path`.
    pub fn follow(&self, path: &Path) {
        let unwritten = Stat::of(path).filter(|now| self.stat.is_some_and(|then| then.is_unwritten(now)));
        Self::remembered(self.sha256, self.size, unwritten);
    }

    /// Fails if `path` no longer has this content.
    pub fn confirm(&self, path: &Path) -> Result<()> {
        let is_same = (self.stat.is_some() && self.stat == Stat::of(path)) || Self::read(path)?.sha256 == self.sha256;
        ensure!(is_same, "{} changed while it was being read\nhelp: run the command again", files::shown(path));
        Ok(())
    }
}

/// What tells one program from another. Some hardened systems let a program be run and not read.
pub fn of_program(path: &Path) -> Sha256 {
    Sha256::of_file(path).unwrap_or_else(|_| Sha256::of(format!("{:?}", Stat::of(path))))
}

/// Stands for this program's code, its templates and its compressor. Unlike the program's own path,
/// this one leads to the running file after an upgrade too.
pub static PROGRAM: LazyLock<Sha256> = LazyLock::new(|| of_program(Path::new("/proc/self/exe")));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_trusted_only_once_their_tick_is_over() {
        let stat = |modified, changed| Stat { device: 1, inode: 1, size: 1, modified, changed };
        let now = UNIX_EPOCH + Duration::new(100, 5_000_000);
        assert!(stat((50, 0), (99, 984_000_000)).is_settled(now));
        assert!(!stat((50, 0), (99, 995_000_000)).is_settled(now));
        assert!(!stat((200, 0), (50, 1)).is_settled(now));
    }

    #[test]
    fn an_edit_that_follows_a_write_or_a_reading_at_once_is_seen() {
        use std::os::unix::fs::FileExt;
        let dir = files::scratch().unwrap();
        memo::keep_in(dir.path().join("memos"));
        let (path, mut bytes) = (dir.path().join("file"), vec![0; WORTH_A_MEMO as usize]);
        files::write(&path, &bytes).unwrap();
        let file = fs_err::OpenOptions::new().write(true).open(&path).unwrap().into_file();
        for round in 1..=200 {
            let before = match round % 2 {
                0 => Known::written(&path, Sha256::of(&bytes), WORTH_A_MEMO),
                _ => Known::read(&path).unwrap(),
            };
            bytes[0] = round;
            file.write_all_at(&[round], 0).unwrap();
            before.follow(&path);
            assert!(before.confirm(&path).is_err());
            assert_eq!(Known::read(&path).unwrap().sha256, Sha256::of(&bytes), "round {round}");
        }
    }
}
