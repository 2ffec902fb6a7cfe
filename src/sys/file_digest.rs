//! The digests of files, cached on disk for as long as `stat` shows that a file has not been written.
//!
//! File times move in ticks, so a second write within one tick leaves them as they were. A digest is
//! therefore cached only if the file's times were already a tick old before it was read.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::digest::{Hashed, HashingWriter, Sha256};
use super::error::Help;
use super::jobs::{self, Concurrency};
use super::{disk_cache, files};
use crate::os;

/// The time after which a write is sure to change a file's times: twice the kernel's longest timer tick.
const TICK: Duration = Duration::from_millis(20);
/// The smallest file whose digest is cached. A smaller one is read about as fast as the cache entry.
pub const SMALLEST_CACHED: u64 = 64 << 10;

/// The digest of the running program. In a cache key, it covers the tool's code, templates and compressor.
pub static THIS_PROGRAM: LazyLock<Sha256> = LazyLock::new(|| of_program(&os::own_program()));

/// A file's time as `stat` gives it. Fields are compared in order.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct FileTime {
    seconds: i64,
    nanoseconds: i64,
}

impl FileTime {
    fn of(moment: SystemTime) -> Option<Self> {
        let since_epoch = moment.duration_since(UNIX_EPOCH).ok()?;
        Some(Self { seconds: since_epoch.as_secs().cast_signed(), nanoseconds: since_epoch.subsec_nanos().into() })
    }
}

/// The part of `stat` that changes when a file is written or replaced.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Serialize, Deserialize)]
pub struct Stat {
    device: u64,
    inode: u64,
    pub size: u64,
    modified: FileTime,
    /// The inode's change time. No program can set it back, but a rename or a new hard link also moves it.
    changed: FileTime,
}

impl Stat {
    /// Reads the `stat` of `path`, following symlinks. A missing file gives `None`.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self::from(&metadata))
    }

    /// Returns a number that stands for this `stat` in a list of many files.
    pub fn token(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }

    /// Returns whether the file was written after `moment`.
    pub fn has_changed_since(&self, moment: SystemTime) -> bool {
        FileTime::of(moment).is_some_and(|moment| self.changed > moment)
    }

    /// Returns whether any write from `now` on is sure to change the `stat`.
    pub fn is_reliable(&self, now: SystemTime) -> bool {
        self.is_settled(now) && self.changed.nanoseconds != 0
    }

    /// The key of the file's entry in the disk cache.
    fn cache_key(&self) -> impl Serialize {
        ("file", self.device, self.inode)
    }

    /// Returns whether both times are at least a tick old, so that any write from `now` on will change them.
    fn is_settled(&self, now: SystemTime) -> bool {
        FileTime::of(now - TICK).is_some_and(|past| self.modified.max(self.changed) < past)
    }

    /// Returns whether `later` differs at most in its change time, as it does after a rename or a new hard link.
    fn is_unwritten(&self, later: &Self) -> bool {
        *later == Self { changed: later.changed, ..*self }
    }
}

impl From<&std::fs::Metadata> for Stat {
    fn from(metadata: &std::fs::Metadata) -> Self {
        let facts = os::file_facts(metadata);
        let time = |(seconds, nanoseconds)| FileTime { seconds, nanoseconds };
        Self {
            device: facts.device,
            inode: facts.inode,
            size: metadata.len(),
            modified: time(facts.modified),
            // A time without nanoseconds counts as unreliable.
            changed: time(facts.changed.unwrap_or_default()),
        }
    }
}

/// What the disk cache holds for a file: its digest, valid for as long as it has this `stat`.
#[derive(Debug, Serialize, Deserialize)]
struct CachedDigest {
    stat: Stat,
    sha256: Sha256,
}

/// The digest and size of a file at one moment, with what is needed to tell cheaply that it is unchanged.
#[derive(Clone, Copy, Debug)]
pub struct FileDigest {
    pub sha256: Sha256,
    pub size: u64,
    /// The file's `stat` at that moment, or `None` if a later write might not change it.
    stat: Option<Stat>,
}

impl FileDigest {
    /// Returns the digest of a file from the disk cache, or else reads the file. The result is cached only if the file
    /// was not written during, or just before, the read.
    pub fn read(path: &Path) -> Result<Self> {
        let now = SystemTime::now();
        // Opening the file, unlike `stat` alone, makes a network file system ask its server.
        let file = fs_err::File::open(path)?;
        let stat = Stat::from(&file.metadata()?);
        if stat.size >= SMALLEST_CACHED
            && let Some(cached) = disk_cache::get::<CachedDigest>(&stat.cache_key())
            && cached.stat == stat
        {
            return Ok(Self { sha256: cached.sha256, size: stat.size, stat: Some(stat) });
        }
        let content = Sha256::of_reader(&file)?;
        if stat.is_settled(now) && stat == Stat::from(&file.metadata()?) {
            Ok(Self::cache(content, stat))
        } else {
            Ok(Self::uncached(content))
        }
    }

    /// Creates or replaces `path` with what `fill` writes, and hashes the bytes on the way.
    pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let content = files::write_with(path, |writer| {
            let mut hashing = HashingWriter::new(writer);
            fill(&mut hashing)?;
            Ok(hashing.finish())
        })?;
        Ok(Self::just_written(path, content))
    }

    /// Caches the digest of a file that this run wrote. Its modification time is set back by a tick, so that even an
    /// immediate second write changes it.
    fn just_written(path: &Path, content: Hashed) -> Self {
        let backdated = fs_err::File::open(path).and_then(|file| file.file().set_modified(SystemTime::now() - TICK));
        match Stat::of(path) {
            Some(stat) if backdated.is_ok() => Self::cache(content, stat),
            _ => Self::uncached(content),
        }
    }

    /// Returns the digest of a file with this `stat` and content, and stores it in the disk cache unless the file is
    /// small or its times are unreliable.
    fn cache(content: Hashed, stat: Stat) -> Self {
        // A file system that keeps whole seconds has a longer tick, or like squashfs no real times at all.
        if stat.changed.nanoseconds == 0 {
            return Self::uncached(content);
        }
        if content.size >= SMALLEST_CACHED {
            disk_cache::put(&stat.cache_key(), &CachedDigest { stat, sha256: content.sha256 });
        }
        Self { sha256: content.sha256, size: content.size, stat: Some(stat) }
    }

    fn uncached(content: Hashed) -> Self {
        Self { sha256: content.sha256, size: content.size, stat: None }
    }

    /// Keeps the digest cached after this run has renamed or hard-linked the file, which is now at `path`.
    pub fn moved_to(&self, path: &Path) {
        if let Some(before) = self.stat
            && let Some(now) = Stat::of(path)
            && before.is_unwritten(&now)
        {
            Self::cache(Hashed { sha256: self.sha256, size: self.size }, now);
        }
    }

    /// Fails if `path` no longer has this content.
    pub fn confirm(&self, path: &Path) -> Result<()> {
        let is_untouched = self.stat.is_some() && self.stat == Stat::of(path);
        if is_untouched || sha256(path)? == self.sha256 {
            return Ok(());
        }
        Err(anyhow!("{} changed while it was being read", files::display(path)).help("run the command again"))
    }
}

/// Returns the digest of a file, from the disk cache if it is there.
pub fn sha256(path: &Path) -> Result<Sha256> {
    Ok(FileDigest::read(path)?.sha256)
}

/// Returns the digests of several files, in their order. They are read in parallel, as an SDK's libraries are large.
pub fn sha256_of_each<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<Vec<Sha256>> {
    let paths: Vec<&PathBuf> = paths.into_iter().collect();
    // One library may be larger than all the others together, so it must not wait for them.
    let mut largest_first = paths.clone();
    largest_first.sort_by_cached_key(|path| Reverse(Stat::of(path).map(|stat| stat.size)));
    let digests: HashMap<&PathBuf, Sha256> = jobs::in_order(
        largest_first.into_iter(),
        Concurrency { threads: jobs::threads().min(paths.len()), read_ahead: paths.len() },
        |path| Ok((path, sha256(path)?)),
        |digests| digests.collect::<Result<_>>(),
    )?;
    Ok(paths.iter().map(|path| digests[path]).collect())
}
/// Returns a digest that changes when a program does. If the program cannot be read, its `stat` is hashed instead.
pub fn of_program(path: &Path) -> Sha256 {
    sha256(path).unwrap_or_else(|_| Sha256::of(format!("{:?}", Stat::of(path))))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn several_digests_come_in_the_order_of_their_paths() {
        let dir = files::private_temp_dir().unwrap();
        let names = ["aa", "b", "cccc", "b"];
        let paths = names.map(|name| dir.path().join(name));
        for (path, name) in paths.iter().zip(names) {
            files::write(path, name).unwrap();
        }
        assert_eq!(sha256_of_each(&paths).unwrap(), names.map(Sha256::of));
        assert!(sha256_of_each(&[]).unwrap().is_empty());
        assert!(sha256_of_each(&[dir.path().join("missing")]).is_err());
    }

    #[test]
    fn times_are_trusted_only_once_their_tick_is_over() {
        let time = |seconds, nanoseconds| FileTime { seconds, nanoseconds };
        let stat = |modified, changed| Stat { device: 1, inode: 1, size: 1, modified, changed };
        let now = UNIX_EPOCH + Duration::new(100, 5_000_000);
        assert!(stat(time(50, 0), time(99, 984_000_000)).is_settled(now));
        assert!(!stat(time(50, 0), time(99, 995_000_000)).is_settled(now));
        assert!(!stat(time(200, 0), time(50, 1)).is_settled(now));
    }

    #[test]
    fn an_edit_that_follows_a_write_or_a_reading_at_once_is_seen() {
        let dir = files::private_temp_dir().unwrap();
        disk_cache::set_dirs(vec![dir.path().join("cache")]);
        let path = dir.path().join("file");
        let mut bytes = vec![0; SMALLEST_CACHED as usize];
        files::write(&path, &bytes).unwrap();
        let file = fs_err::OpenOptions::new().write(true).open(&path).unwrap().into_file();
        for round in 1..=200 {
            let before = match round % 2 {
                0 => FileDigest::just_written(&path, Hashed { sha256: Sha256::of(&bytes), size: SMALLEST_CACHED }),
                _ => FileDigest::read(&path).unwrap(),
            };
            bytes[0] = round;
            file.write_all_at(&[round], 0).unwrap();
            before.moved_to(&path);
            assert!(before.confirm(&path).is_err());
            assert_eq!(sha256(&path).unwrap(), Sha256::of(&bytes), "round {round}");
        }
        disk_cache::set_dirs(Vec::new());
    }
}
