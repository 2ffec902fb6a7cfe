//! The build script: names the build, and links the SDKs that the features ask for.

mod cuda;
mod nvrtc;
mod sdk;
mod test_support;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use sdk::{Sdk, variable};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(reason) => {
            eprintln!("error: {reason}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<()> {
    println!("cargo::rerun-if-changed=kernels");
    println!("cargo::rustc-check-cfg=cfg(mkl_dynamic)");
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);

    pass_on("VERSION", env!("CARGO_PKG_VERSION"))?;
    pass_on("VARIANT", "cpu")?;
    let linkage = match pass_on("LINKAGE", "static")?.as_str() {
        "static" => Linkage::Static,
        "dynamic" => Linkage::Dynamic,
        other => return Err(format!("XTASK_DIST_LINKAGE is {other}: use static or dynamic").into()),
    };
    if cfg!(feature = "mkl") && matches!(linkage, Linkage::Dynamic) {
        println!("cargo::rustc-cfg=mkl_dynamic");
    }
    test_support::compile(&out_dir)?;

    // Clippy links nothing, so it can check every feature on a machine with no SDK.
    if variable("CLIPPY_ARGS").is_some() {
        return cuda::write_placeholder(&out_dir);
    }
    if cfg!(feature = "mkl") {
        link_mkl(linkage)?;
    }
    if cfg!(feature = "cuda") {
        cuda::build(&out_dir)?;
    }
    if cfg!(feature = "cudnn") {
        Sdk::at("CUDNN_PATH", "cudnn")?.link_shared("cudnn")?;
    }
    Ok(())
}

/// Hands `XTASK_DIST_<key>` to the crate, which writes it into JSON unescaped.
fn pass_on(key: &str, default: &str) -> Result<String> {
    let name = format!("XTASK_DIST_{key}");
    let value = variable(&name).map_or(default.into(), |value| value.to_string_lossy().into_owned());
    if !value.chars().all(|c| c.is_alphanumeric() || ".+-_".contains(c)) {
        return Err(format!("{name} is {value:?}: use only letters, digits and . + - _").into());
    }
    println!("cargo::rustc-env=TENSOR_CORE_BUILD_{key}={value}");
    Ok(value)
}

#[derive(Clone, Copy)]
enum Linkage {
    Static,
    Dynamic,
}

fn link_mkl(linkage: Linkage) -> Result<()> {
    let mkl = Sdk::at("MKLROOT", "mkl")?;
    match linkage {
        Linkage::Dynamic => mkl.link_shared("mkl_rt"),
        Linkage::Static => {
            ["mkl_intel_lp64", "mkl_sequential", "mkl_core"].into_iter().try_for_each(|name| mkl.link_static(name))
        }
    }
}
