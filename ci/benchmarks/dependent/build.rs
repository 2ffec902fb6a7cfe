//! Makes the library differ in each variant, in a way that a loop of Cargo notices too.

fn main() {
    println!("cargo::rerun-if-env-changed=XTASK_DIST_VARIANT");
    println!("cargo::rustc-env=VARIANT={}", std::env::var("XTASK_DIST_VARIANT").unwrap_or_default());
}
