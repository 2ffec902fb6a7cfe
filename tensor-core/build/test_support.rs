//! Compiles the C that the tests need, since they may run where there is no compiler.
//!
//! None of it is linked into the library.

use std::path::Path;

use crate::Result;

pub fn compile(out_dir: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed=include");
    println!("cargo::rerun-if-changed=tests/support");

    let objects = cc::Build::new()
        .std("gnu99")
        .include("kernels")
        .file("tests/support/cuda_on_host.c")
        .try_compile_intermediates()?;
    for object in objects {
        println!("cargo::rustc-link-arg-tests={}", object.display());
    }
    println!("cargo::rustc-link-arg-tests=-lm");

    plugin(&out_dir.join("sum.so"), "TC_PLUGIN_ABI_VERSION")?;
    plugin(&out_dir.join("sum_abi_99.so"), "99")
}

/// Links no C library, so that CFLAGS alone suffice, whatever the sysroot.
fn plugin(output: &Path, claimed_abi: &str) -> Result<()> {
    let mut command = cc::Build::new()
        .std("c99")
        .debug(false)
        .include("include")
        .define("CLAIMED_ABI", claimed_abi)
        .try_get_compiler()?
        .to_command();
    command.args(["-shared", "-nostdlib", "tests/support/plugin.c", "-o"]).arg(output);
    let status = command.status().map_err(|reason| format!("cannot run {command:?}: {reason}"))?;
    if !status.success() {
        return Err(format!("{command:?} failed: {status}").into());
    }
    Ok(())
}
