//! The tool as its users run it, judged by outside readers.
//!
//! A test that needs the network, a client or a server says so as `#[ignore = "needs network, pip, jdk"]`, with names
//! from `ci/harness/needs.py`. `ci/test` installs those and runs it.
//!
//! The sources, scripts and TOML that the tests give to the tool are files in `tests/fixtures/`. `fill` replaces their
//! `@name@`s. A name ends in `.in` where Cargo, a compiler or a linter must not take the file as it stands.

mod abi;
mod architecture;
mod audit;
mod build;
mod catalogue;
mod ci_pipelines;
mod cmake_cores;
mod config;
mod config_fuzzing;
mod docs;
mod doctor;
mod embedding;
mod frontends;
mod getting_started;
mod images;
mod incremental;
mod init;
mod installation;
mod installed_sdk;
mod interruption;
mod jvm;
mod lifecycle;
mod linking;
mod loaders;
mod locking;
mod manage;
mod model;
mod ownership;
mod packages;
mod pages;
mod parallel_builds;
mod plain_install;
mod platforms;
mod products;
mod publish;
mod publish_gates;
mod python_packages;
mod read_only_cache;
mod released;
mod running_tests;
mod sbom;
mod sdk;
mod selection;
mod sharing;
mod sources;
mod stages;
mod support;
mod tensor_core;
mod terminal;
mod test_evidence;
mod third_party_cores;
mod toolkits;
mod url_secrets;
mod verdicts;
mod verify;
mod without_sources;
