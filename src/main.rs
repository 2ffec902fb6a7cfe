//! The `xtask-dist` binary.

fn main() -> std::process::ExitCode {
    xtask_dist::main()
}
