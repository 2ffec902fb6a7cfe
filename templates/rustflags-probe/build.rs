//! Reports the rustflags and the linker that Cargo has chosen, through environment variables that show in Cargo's
//! messages.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    // Cargo trims the line, so a final dot protects any white space at the end of the flags.
    println!("cargo:rustc-env=FLAGS={}.", std::env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default());
    if let Ok(linker) = std::env::var("RUSTC_LINKER") {
        println!("cargo:rustc-env=LINKER={}", linker);
    }
}
