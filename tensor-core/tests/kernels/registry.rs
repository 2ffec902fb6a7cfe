//! Listing ops, and calling them by name.

use std::ptr;

use crate::api::{API, Tensor, assert_fails, last_error, op_names, run};

#[test]
fn the_built_in_ops_are_listed_first() {
    assert_eq!(op_names()[..6], ["add", "mul", "relu", "softmax", "matmul", "conv2d"]);
}

#[test]
fn an_index_past_the_end_is_refused() {
    // SAFETY: any index is allowed.
    assert!(unsafe { (API.tc_op_name)(usize::MAX) }.is_null());
    assert!(last_error().contains("no op has index"));
}

#[test]
fn an_unknown_op_is_refused_with_the_known_ones() {
    assert_fails(run("matmull", &[]), r#"unknown op "matmull": the ops are add, mul"#);
}

#[test]
fn a_wrong_number_of_inputs_is_refused() {
    let x = Tensor::zeros(&[1]).unwrap();
    assert_fails(run("add", &[&x]), "add: takes 2 inputs, got 1");
    assert_fails(run("relu", &[&x, &x]), "relu: takes 1 input, got 2");
}

#[test]
fn null_pointers_are_refused() {
    // SAFETY: the API checks every pointer for null, and the others point at what they should.
    let run = |name, inputs| Tensor::adopt(unsafe { (API.tc_op_run)(name, inputs, 1) });
    let inputs = [ptr::null_mut()];
    assert_fails(run(ptr::null(), inputs.as_ptr()), "name is NULL");
    assert_fails(run(c"relu".as_ptr(), ptr::null()), "inputs is NULL");
    assert_fails(run(c"relu".as_ptr(), inputs.as_ptr()), "an input is NULL");
}
