//! Unpacks conda packages, tarballs and zips. Nothing is written, and no link leads, outside the folder.

use std::fs::Permissions;
use std::io::{BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::sys::progress::{self, MeteredReader};
use crate::sys::{digest, files, text};

/// The most that one archive may unpack to.
const LIMIT: u64 = 64 << 30;

/// Unpacks `archive`, whose format is told from its first bytes, into the empty folder `root`.
pub fn unpack(archive: &Path, name: &str, root: &Path) -> Result<()> {
    let mut folder = Folder { root, unpacked: 0 };
    let mut start = Vec::new();
    fs_err::File::open(archive)?.take(262).read_to_end(&mut start)?;
    let file = fs_err::File::open(archive)?;
    let size = file.metadata()?.len();
    let result = if start.starts_with(b"PK") {
        folder.zip(file, name)
    } else if start.starts_with(b"BZh") {
        super::bzip2::decode(&files::map(archive)?, progress::meter(name, Some(size)), |plain| folder.tar(plain))
    } else {
        let reader = BufReader::with_capacity(1 << 20, MeteredReader::new(file, name, Some(size)));
        match start.as_slice() {
            [0x1f, 0x8b, ..] => folder.tar(flate2::bufread::MultiGzDecoder::new(reader)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => folder.tar(zstd::Decoder::with_buffer(reader)?),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => folder.tar(lzma_rust2::XzReader::new(reader, true)),
            _ if start.ends_with(b"ustar") => folder.tar(reader),
            _ => bail!("{name} is no archive\nhelp: give a .conda, .zip, .tar, .tar.gz, .tar.bz2, .tar.xz or .tar.zst"),
        }
    };
    result.and_then(|()| check_links(root)).with_context(|| format!("cannot unpack {name}"))
}

struct Folder<'a> {
    root: &'a Path,
    unpacked: u64,
}

impl Folder<'_> {
    fn zip(&mut self, file: fs_err::File, name: &str) -> Result<()> {
        let mut zip = zip::ZipArchive::new(BufReader::new(file))?;
        for index in 0..zip.len() {
            let member = zip.by_index(index)?;
            let path = PathBuf::from(String::from_utf8_lossy(member.name_raw()).as_ref());
            let (mode, size) = (member.unix_mode().unwrap_or(0o644), member.size());
            if name.ends_with(".conda") {
                if files::name(&path).ends_with(".tar.zst") {
                    self.tar(zstd::Decoder::new(MeteredReader::new(member, name, Some(size)))?)?;
                }
            } else if member.is_symlink() {
                self.link(&path, Path::new(&std::io::read_to_string(member.take(4096))?))?;
            } else if !member.is_dir() {
                self.file(&path, mode, size, member)?;
            }
        }
        Ok(())
    }

    fn tar(&mut self, reader: impl Read) -> Result<()> {
        for member in tar::Archive::new(reader).entries()? {
            let member = member?;
            let path = member.path()?.into_owned();
            let target = member.link_name()?.unwrap_or_default().into_owned();
            match member.header().entry_type() {
                tar::EntryType::Symlink => self.link(&path, &target)?,
                tar::EntryType::Link => fs_err::hard_link(self.inside(&target)?, self.place(&path)?)?,
                tar::EntryType::Directory => fs_err::create_dir_all(self.inside(&path)?)?,
                tar::EntryType::Regular | tar::EntryType::Continuous | tar::EntryType::GNUSparse => {
                    self.file(&path, member.header().mode()?, member.size(), member)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The full path of a member, whose folders are known to lie inside the root.
    fn inside(&self, path: &Path) -> Result<PathBuf> {
        let parent = path.parent().filter(|_| files::is_below(path)).and_then(|parent| follow(self.root, parent));
        let parent = parent.with_context(|| format!("the entry `{}` points outside its folder", path.display()))?;
        Ok(self.root.join(parent).join(path.file_name().unwrap_or_default()))
    }

    /// Makes room for a member. An earlier one of that name goes, so that nothing is written through a link.
    fn place(&self, path: &Path) -> Result<PathBuf> {
        ensure!(path.file_name().is_some(), "the entry `{}` points outside its folder", path.display());
        let full = self.inside(path)?;
        fs_err::create_dir_all(full.parent().unwrap_or(self.root))?;
        files::remove(&full)?;
        Ok(full)
    }

    fn file(&mut self, path: &Path, mode: u32, size: u64, content: impl Read) -> Result<()> {
        self.unpacked = self.unpacked.saturating_add(size);
        ensure!(self.unpacked <= LIMIT, "it unpacks to more than the limit of {}", text::size(LIMIT));
        let mut file = fs_err::File::create(self.place(path)?)?;
        ensure!(digest::copy(content.take(size), &mut file)? == size, "it ends inside `{}`", path.display());
        Ok(file.set_permissions(Permissions::from_mode(if mode & 0o111 == 0 { 0o644 } else { 0o755 }))?)
    }

    fn link(&self, path: &Path, target: &Path) -> Result<()> {
        Ok(fs_err::os::unix::fs::symlink(target, self.place(path)?)?)
    }
}

/// Refuses a tree in which a link leads outside. Links are judged last, as one can redirect another.
pub fn check_links(root: &Path) -> Result<()> {
    for path in files::walk(root)? {
        if let Ok(target) = root.join(&path).read_link() {
            let (path_shown, target) = (path.display(), target.display());
            ensure!(follow(root, &path).is_some(), "the link `{path_shown}` -> `{target}` points outside its folder");
        }
    }
    Ok(())
}

/// Where `path` leads below `root`, or `None` if it leaves it or loops. It need not exist.
fn follow(root: &Path, path: &Path) -> Option<PathBuf> {
    let (mut reached, mut rest, mut hops) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Some(reached) };
        let mut next = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir => reached.pop().then_some(())?,
            Component::Normal(name) => match root.join(&reached).join(name).read_link() {
                Ok(_) if hops == 40 => return None,
                Ok(target) => (next, hops) = (target.join(next), hops + 1),
                Err(_) => reached.push(name),
            },
            Component::RootDir | Component::Prefix(_) => return None,
        }
        rest = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::tar::Tar;
    use crate::archive::{Entry, Time};
    use crate::sys::test_util;

    #[test]
    fn damaged_archives_are_unpacked_inside_their_folder_or_refused() {
        let (dir, time) = (files::private_temp_dir().unwrap(), Time::from_environment().unwrap());
        let entries = [
            Entry::bytes("lib/a", "a".repeat(900)).unwrap(),
            Entry::bytes("b/".repeat(60) + "b", "b").unwrap(),
            Entry::link("lib/c", "../lib/a"),
        ];
        let (tar, [mut plain, mut gzip, mut zip]) = (Tar::new(&entries, time).unwrap(), [(); 3].map(|()| Vec::new()));
        tar.plain().write_to(&mut plain).unwrap();
        tar.gzip().write_to(&mut gzip).unwrap();
        crate::archive::zip::of(&entries[..2], time).unwrap().write_to(&mut zip).unwrap();
        let mut bzip = Vec::new();
        bzip2::read::BzEncoder::new(&plain[..], bzip2::Compression::fast()).read_to_end(&mut bzip).unwrap();
        for sound in [zstd::encode_all(&plain[..], 1).unwrap(), plain, gzip, zip, bzip] {
            let (archive, root) = (dir.path().join("archive"), dir.path().join("root"));
            let unpacks = |bytes: &Vec<u8>| {
                files::write(&archive, bytes).and_then(|()| files::remove(&root)).unwrap();
                let result = unpack(&archive, "archive", &root);
                assert!(files::children(dir.path()).unwrap().iter().all(|path| [&archive, &root].contains(&path)));
                result.is_ok()
            };
            assert!(unpacks(&sound) && test_util::mutate(&sound, 150).filter(unpacks).count() < 150);
        }
    }

    #[test]
    fn an_archive_past_the_limit_is_refused_by_its_header() {
        let (dir, mut header) = (files::private_temp_dir().unwrap(), tar::Header::new_ustar());
        header.set_path("huge").unwrap();
        header.set_size(LIMIT + 1);
        header.set_mode(0o644);
        header.set_cksum();
        files::write(&dir.path().join("archive"), header.as_bytes()).unwrap();
        let error = unpack(&dir.path().join("archive"), "archive", &dir.path().join("root")).unwrap_err();
        assert!(format!("{error:#}").contains("more than the limit of 64.00 GiB"), "{error:#}");
    }
}
