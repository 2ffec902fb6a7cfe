//! The library must say that it is the build which these tests were compiled for.

use crate::api::{API, string};

fn info() -> String {
    // SAFETY: the function takes nothing and returns a C string.
    unsafe { string((API.tc_build_info)()) }
}

fn setting(value: Option<&'static str>, default: &'static str) -> &'static str {
    value.filter(|value| !value.is_empty()).unwrap_or(default)
}

#[test]
fn the_abi_version_is_that_of_the_header() {
    // SAFETY: the function takes nothing.
    let version = unsafe { (API.tc_abi_version)() };
    let header = include_str!("../../include/tensor_core.h");
    assert!(header.contains(&format!("#define TC_ABI_VERSION {version}\n")));
}

#[test]
fn names_the_version_variant_backends_and_linkage() {
    let version = setting(option_env!("XTASK_DIST_VERSION"), env!("CARGO_PKG_VERSION"));
    let variant = setting(option_env!("XTASK_DIST_VARIANT"), "cpu");
    let linkage = setting(option_env!("XTASK_DIST_LINKAGE"), "static");
    let host = if cfg!(feature = "mkl") { "mkl" } else { "cpu" };
    let (gpu, next) = if cfg!(feature = "cuda") { (r#","gpu""#, ',') } else { ("", '}') };
    let start = format!(
        r#"{{"version":"{version}","variant":"{variant}","backends":["{host}"{gpu}],"linkage":"{linkage}"{next}"#
    );
    assert!(info().starts_with(&start), "{} should start with {start}", info());
}

#[cfg(feature = "cuda")]
#[test]
fn names_the_toolkit_and_architectures() {
    let toolkit: Vec<_> = setting(option_env!("CUDA_VERSION"), "").split('.').take(2).collect();
    let archs = setting(option_env!("CUDAARCHS"), "").replace(';', ",");
    let fields = format!(r#""cuda":"{}","archs":[{archs}]"#, toolkit.join("."));
    assert!(info().contains(&fields), "{} should hold {fields}", info());
}

#[test]
fn gives_a_cudnn_version_only_if_it_is_built_in() {
    let info = info();
    let number = info.split_once(r#""cudnn":"#).map(|(_, rest)| rest.trim_end_matches('}'));
    assert_eq!(number.is_some(), cfg!(feature = "cudnn"), "{info}");
    assert!(number.is_none_or(|number| number.parse::<u32>().unwrap() >= 7000), "{info}");
}
