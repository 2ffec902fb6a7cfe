//! The model test: after any sequence of edits and runs, the packages are those of a clean copy of the project, and the
//! verdicts are those of a small independent model.
//!
//! A failure prints its seed and its steps. With `MODEL_SEED` set, a test checks only the sequence of that seed.

mod checkout;
mod expected;
mod machine;
mod steps;
mod trial;

use std::ops::Range;

use self::checkout::Core;

const CRATE: &[Core] = &[Core::Crate];
const COMMAND: &[Core] = &[Core::Make, Core::MakeWithInputs];
const ANY: &[Core] = &[Core::Crate, Core::Make, Core::MakeWithInputs];

fn check_seeds(cores: &[Core], seeds: Range<u64>) {
    if let Ok(seed) = std::env::var("MODEL_SEED") {
        return trial::check(cores, seed.parse().expect("MODEL_SEED is a number"));
    }
    for seed in seeds {
        trial::check(cores, seed);
    }
}

#[test]
fn a_crate_follows_the_model() {
    check_seeds(CRATE, 0..2);
}

#[test]
#[ignore = "needs make"]
fn a_command_follows_the_model() {
    check_seeds(COMMAND, 2..8);
}

#[test]
#[ignore = "needs make"]
fn full_seeds_100_to_174_follow_the_model() {
    check_seeds(ANY, 100..175);
}

#[test]
#[ignore = "needs make"]
fn full_seeds_175_to_249_follow_the_model() {
    check_seeds(ANY, 175..250);
}

#[test]
#[ignore = "needs make"]
fn full_seeds_250_to_324_follow_the_model() {
    check_seeds(ANY, 250..325);
}

#[test]
#[ignore = "needs make"]
fn full_seeds_325_to_399_follow_the_model() {
    check_seeds(ANY, 325..400);
}
