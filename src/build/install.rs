//! Lays a build's results out in a stage.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::json;

use super::Job;
use super::toolchain::Toolchain;
use crate::elf::Dynamic;
use crate::model::format::Format;
use crate::plan::version::abi_series;
use crate::project::core::Core;
use crate::stage::{Info, JNI_PROBE, Profile};
use crate::sys::{files, process, template};

pub struct Libraries {
    pub shared: PathBuf,
    pub archive: Option<PathBuf>,
    pub debug: Option<PathBuf>,
    pub dynamic: Dynamic,
}

/// A release's libraries are stripped, and the symbols go where gdb looks for them by build id.
pub fn libraries(
    job: &Job<'_>,
    toolchain: &Toolchain,
    linked: &Path,
    object: Option<&Path>,
    dir: &Path,
) -> Result<Libraries> {
    let (name, lib, dynamic) = (&job.core.lib_name, dir.join("lib"), Dynamic::read(linked)?);
    let Some(soname) =
        dynamic.soname.clone().filter(|soname| soname.starts_with(&format!("lib{name}.so")) && !soname.contains('/'))
    else {
        let found = dynamic.soname.map_or("no SONAME".to_owned(), |soname| format!("the SONAME {soname}"));
        bail!("the audit failed: lib{name}.so has {found}\nhelp: link it with -Wl,-soname,$XTASK_DIST_SONAME");
    };
    fs_err::create_dir_all(&lib)?;
    let (shared, release) = (lib.join(&soname), job.options.profile == Profile::Release);
    let debug = dynamic.build_id.as_ref().and_then(|id| id.split_at_checked(2)).filter(|_| release);
    let debug = debug.map(|(start, rest)| dir.join(format!("debug/.build-id/{start}/{rest}.debug")));
    if let Some(debug) = &debug {
        fs_err::create_dir_all(debug.parent().unwrap_or(dir))?;
        toolchain.strip("--only-keep-debug", linked, debug)?;
    }
    let place = |from: &Path, to: &Path| {
        if release { toolchain.strip("--strip-unneeded", from, to) } else { files::copy(from, to) }
    };
    place(linked, &shared)?;
    if soname != format!("lib{name}.so") {
        fs_err::os::unix::fs::symlink(&soname, lib.join(format!("lib{name}.so")))?;
    }
    let archive = object.map(|object| {
        let (member, archive) = (object.with_file_name(format!("lib{name}.o")), lib.join(format!("lib{name}.a")));
        place(object, &member)?;
        process::run(toolchain.tool("ar").arg("rcsD").args([&archive, &member])).map(|_| archive)
    });
    Ok(Libraries { shared, archive: archive.transpose()?, debug, dynamic })
}

/// The pkg-config file and the CMake package. Both find the rest from where they lie.
pub fn build_system_files(core: &Core, info: &Info, dir: &Path) -> Result<()> {
    let (name, version) = (&info.name, &info.version);
    let values = json!({
        "name": name,
        "lib_name": core.lib_name,
        "description": core.description,
        "url": core.repository,
        "version": version,
        "numeric_version": format!("{}.{}.{}", version.major, version.minor, version.patch),
        "abi": abi_series(version),
        "variant": info.variant,
        "soname": info.audit.soname,
        "has_headers": dir.join("include").is_dir(),
        "has_static": dir.join(format!("lib/lib{}.a", core.lib_name)).is_file(),
        "static_link": info.static_link,
    });
    let places = [
        ("c/library.pc", format!("lib/pkgconfig/{name}.pc")),
        ("c/Config.cmake", format!("lib/cmake/{name}/{name}Config.cmake")),
        ("c/ConfigVersion.cmake", format!("lib/cmake/{name}/{name}ConfigVersion.cmake")),
    ];
    places.iter().try_for_each(|(source, place)| files::write(&dir.join(place), template::render(source, &values)?))
}

/// Java 8 cannot call C by itself, so where there may be a GPU or an SDK to ask about, a jar carries this.
pub fn jni_probe(job: &Job<'_>, toolchain: &Toolchain, info: &Info, scratch: &Path, dir: &Path) -> Result<()> {
    let has_gpus = job.plan.variants.iter().any(|it| it.platform == info.platform && it.needs.gpu.is_some());
    let asks = has_gpus || !info.runtime.checks.is_empty() || !info.runtime.env.is_empty();
    if !asks || !job.plan.names.holds(Format::Jar, job.variant) {
        return Ok(());
    }
    let class = format!("{}.Probe", job.plan.names.java_package).replace('_', "_1").replace('.', "_");
    files::write(&scratch.join("probe.c"), template::render("c/probe.c", &json!({ "class": class }))?)?;
    fs_err::create_dir_all(dir.join("jni"))?;
    let mut cc = toolchain.compile()?;
    cc.current_dir(scratch).args(["-shared", "-s", "probe.c", "-o"]).arg(dir.join(JNI_PROBE));
    process::run(cc.args(&toolchain.link).arg("-ldl")).map(drop)
}
