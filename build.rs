//! Tells Cargo about the folders that are compiled into the binary.

fn main() {
    println!("cargo::rerun-if-changed=templates");
    println!("cargo::rerun-if-changed=variants");
}
