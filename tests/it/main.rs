//! The tool as its users run it, judged by outside readers.
//!
//! A test that needs the network, a client or a server says so as `#[ignore = "needs network, pip, jdk"]`, with names
//! from `ci/harness/needs.py`. `ci/test` installs those and runs it.

mod abi;
mod adopting;
mod audit;
mod building;
mod central;
mod choosing;
mod config;
mod docs;
mod faults;
mod fleet;
mod frontends;
mod guards;
mod images;
mod java_loader;
mod loading;
mod manners;
mod outside;
mod packages;
mod publishing;
mod released;
mod rerunning;
mod retiring;
mod sdk;
mod services;
mod side_by_side;
mod supply_chain;
mod support;
mod tensor_core;
mod testing;
mod toolkits;
