//! Wheels as an SDK. The user's pip finds and downloads them, so that its index settings and credentials apply.

mod layout;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};

pub(super) use self::layout::lay_out;
use super::cache::{Area, Cache};
use super::pins::{PackageFile, Pin};
use crate::model::package_spec::{PYPI, PackageSpec};
use crate::plan::platform::{Platform, System};
use crate::sys::error::Help;
use crate::sys::files::{self, TempPath};
use crate::sys::version::NumericVersion;
use crate::sys::{file_digest, process, progress, text};

/// The Python that wheels are chosen for, so that a lock does not depend on who wrote it. An SDK's wheels suit any.
const PYTHON_VERSION: &str = "3.12";
/// The minor version of the glibc that a wheel for the build host may need.
const HOST_GLIBC_MINOR: u64 = 28;
/// The older names of the manylinux policies, by the minor version of their glibc.
const LEGACY_TAGS: [(u64, &str); 3] = [(17, "manylinux2014"), (12, "manylinux2010"), (5, "manylinux1")];
const LARGEST_METADATA: u64 = 1 << 20;
/// The most lines of pip's output that an error shows.
const LINES_SHOWN: usize = 6;

/// Finds the newest wheel that matches `spec` and runs with this `glibc`, and returns it with its requirements.
///
/// Only the file itself tells its digest and size for sure, so it is downloaded, and kept for unpacking.
pub(super) fn resolve(
    spec: &PackageSpec,
    platform: Platform,
    cuda_major: Option<&str>,
    glibc: Option<&NumericVersion>,
    cache: &Cache,
) -> Result<(PackageFile, Vec<String>)> {
    require_pip()?;
    progress::status("Resolving", format!("{} for {platform}, with pip", spec.text()));
    let minor = glibc.map_or(HOST_GLIBC_MINOR, |glibc| glibc.part(1));
    let with_glibc = if platform.system() == System::Glibc { format!(" with glibc 2.{minor}") } else { String::new() };
    let (_dir, path) = run_pip(spec.without_channel(), &platform_tags(platform, minor), cache)
        .with_context(|| format!("pip found no wheel for `{}` on {platform}{with_glibc}", spec.text()))
        .help("check the requirement and pip's index settings, or raise `glibc` if its wheels need a newer one")?;
    let file = files::name(&path);
    let (members, metadata) = read_wheel(&path).with_context(|| format!("{file} is not a valid wheel"))?;
    check_members(&file, &members, cuda_major)?;
    let license = fields(&metadata, "License-Expression").chain(fields(&metadata, "License")).next();
    let package = PackageFile {
        channel: PYPI.to_owned(),
        file,
        size: fs_err::metadata(&path)?.len(),
        sha256: file_digest::sha256(&path)?,
        license: license.map(str::to_owned),
    };
    let pin = Pin::Package(package.clone());
    if !cache.has(&pin) {
        fs_err::rename(&path, cache.download_path(&pin))?;
    }
    let requirements = fields(&metadata, "Requires-Dist").filter(|requirement| !requirement.contains("extra"));
    Ok((package, requirements.map(str::to_owned).collect()))
}

/// Downloads a pinned wheel to `destination`. pip takes only a file that has the pinned digest.
pub(super) fn download(package: &PackageFile, destination: &Path, cache: &Cache) -> Result<()> {
    require_pip()?;
    let file = &package.file;
    let (project, version) = package
        .wheel()
        .filter(|_| file.chars().all(|c| text::is_name_char(c) || "+!".contains(c)))
        .with_context(|| format!("`{file}` is not a valid name for a wheel"))?;
    let tags = file.trim_end_matches(".whl").rsplit('-').next().unwrap_or_default().split('.');
    let requirement = format!("{project}=={version} --hash=sha256:{}", package.sha256);
    let (_dir, path) = run_pip(&requirement, &Vec::from_iter(tags.map(str::to_owned)), cache)
        .with_context(|| format!("pip cannot fetch {file}"))
        .help(
            "check pip's index settings; if the index has replaced the file, `xtask-dist sdk lock --update` pins \
         the new one",
        )?;
    let found = file_digest::sha256(&path)?;
    if found != package.sha256 {
        return Err(anyhow!("{file} has sha256 {found}, but {} is pinned", package.sha256).help("check pip's index"));
    }
    Ok(fs_err::rename(path, destination)?)
}

fn require_pip() -> Result<()> {
    if process::run(Command::new("python3").args(["-m", "pip", "--version"])).is_ok() {
        return Ok(());
    }
    let error = anyhow!("the SDK has wheels, and `python3 -m pip`, which fetches them, does not run");
    Err(error.help(
        "install Python with pip, for example the package python3-pip; in a generated pipeline, in `setup` of [ci]",
    ))
}

/// Downloads the wheel for one line of a requirements file, and returns a temporary directory with its path in it.
fn run_pip(requirement: &str, tags: &[String], cache: &Cache) -> Result<(TempPath, PathBuf)> {
    cache.require_writable(requirement.split_whitespace().next().unwrap_or_default())?;
    let dir = files::temp_dir_beside(&cache.dir(Area::Downloads).join("wheel"))?;
    let requirements = dir.path().join("requirements.txt");
    files::write(&requirements, requirement)?;
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-input", "--no-deps"]);
    pip.args(["--only-binary=:all:", "--ignore-requires-python", "--python-version", PYTHON_VERSION]);
    for tag in tags {
        pip.arg(format!("--platform={tag}"));
    }
    pip.arg("--dest").arg(dir.path()).arg("--requirement").arg(&requirements);
    let finished = process::capture(&mut pip)?;
    match files::glob(dir.path(), "*.whl")?.pop() {
        Some(path) if finished.status.success() => Ok((dir, path)),
        _ => Err(anyhow!(text::tail(&finished.output(), LINES_SHOWN))),
    }
}

/// Lists the tags of the wheels that suit a platform. For glibc those are the manylinux tags up to 2.`minor`, the
/// newest first, as pip does not derive older ones from `--platform`.
fn platform_tags(platform: Platform, minor: u64) -> Vec<String> {
    let arch = platform.names().arch;
    match platform.system() {
        System::Glibc => {}
        System::Musl => return vec![format!("musllinux_1_2_{arch}"), format!("musllinux_1_1_{arch}")],
        System::Windows => return vec!["win_amd64".to_owned()],
        // The audit compares the libraries with the variant's own oldest macOS.
        System::Macos => return vec![format!("macosx_15_0_{arch}")],
        System::Android => return vec![format!("android_24_{}", arch.replace('-', "_"))],
    }
    let mut tags = Vec::new();
    for minor in (5..=minor.min(99)).rev() {
        tags.push(format!("manylinux_2_{minor}_{arch}"));
        tags.extend(LEGACY_TAGS.iter().filter(|(of, _)| *of == minor).map(|(_, name)| format!("{name}_{arch}")));
    }
    // An index of one's own may have wheels that make no promise. The audit checks their libraries.
    tags.push(format!("linux_{arch}"));
    tags
}

/// Returns the names of a wheel's members, and its metadata.
fn read_wheel(wheel: &Path) -> Result<(Vec<String>, String)> {
    let mut archive = zip::ZipArchive::new(fs_err::File::open(wheel)?)?;
    let mut names = Vec::new();
    let mut metadata = None;
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        if name.split_once('/').is_some_and(|(dir, file)| dir.ends_with(".dist-info") && file == "METADATA") {
            let mut bytes = Vec::new();
            member.take(LARGEST_METADATA).read_to_end(&mut bytes)?;
            metadata = Some(String::from_utf8_lossy(&bytes).into_owned());
        }
        names.push(name);
    }
    Ok((names, metadata.context("it has no METADATA")?))
}

/// Fails if the wheel `file` has nothing for an SDK, or installs into the directory of another major version of CUDA.
fn check_members(file: &str, members: &[String], cuda_major: Option<&str>) -> Result<()> {
    let is_useful = |name: &String| !name.ends_with(".py") && !name.ends_with('/') && !name.contains(".dist-info/");
    if !members.iter().any(is_useful) {
        let error = anyhow!("{file} is the newest wheel that fits, and it has no libraries, headers or programs");
        return Err(error.help("check the project's name, or raise `glibc` if its real wheels need a newer one"));
    }
    let mut majors = members.iter().filter_map(|name| name.strip_prefix("nvidia/cu")?.split('/').next());
    match (majors.find(|major| major.parse::<u8>().is_ok()), cuda_major) {
        (Some(major), Some(own)) if major != own => {
            let error = anyhow!("{file} is for CUDA {major}, and its variant has CUDA {own}");
            Err(error.help("list it in a `when.cuda` table; before CUDA 13, NVIDIA's wheels end in -cu12 or -cu11"))
        }
        _ => Ok(()),
    }
}

/// Returns the values of a header of `metadata`.
fn fields<'a>(metadata: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    headers.filter_map(move |line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_and_a_wheel_of_another_cuda_are_refused() {
        let check = |member: &str, cuda| {
            let members = ["kit-1.dist-info/METADATA", "kit/__init__.py", member].map(String::from);
            check_members("kit.whl", &members, cuda).map_err(|error| error.to_string()).err().unwrap_or_default()
        };
        assert!(check("kit/", None).contains("has no libraries"));
        assert_eq!(check("nvidia/cu13/lib/libx.a", Some("12")), "kit.whl is for CUDA 13, and its variant has CUDA 12");
        assert_eq!(check("nvidia/cu13/lib/libx.a", Some("13")) + &check("nvidia/cublas/lib/libx.a", Some("12")), "");
    }

    #[test]
    fn a_floor_admits_its_own_and_all_older_policies() {
        let tags = platform_tags(Platform::LinuxAarch64, 18);
        assert_eq!(tags[..3], ["manylinux_2_18_aarch64", "manylinux_2_17_aarch64", "manylinux2014_aarch64"]);
        assert!(tags.contains(&"manylinux1_aarch64".to_owned()));
    }
}
