//! The ops on the GPU. Without one, each of these tests fails.

use crate::api::{CPU, GPU, Tensor, assert_fails, run};
use crate::cases::{check_on, check_threads_on};
use crate::plugins;

#[test]
fn add_matches_the_reference() {
    check_on(GPU, "add");
}

#[test]
fn mul_matches_the_reference() {
    check_on(GPU, "mul");
}

#[test]
fn relu_matches_the_reference() {
    check_on(GPU, "relu");
}

#[test]
fn softmax_matches_the_reference() {
    check_on(GPU, "softmax");
}

#[test]
fn matmul_matches_the_reference() {
    check_on(GPU, "matmul");
}

#[test]
fn conv2d_matches_the_reference() {
    check_on(GPU, "conv2d");
}

#[test]
fn ops_run_on_many_threads_at_once() {
    check_threads_on(GPU);
}

#[test]
fn add_covers_more_elements_than_the_grid_has_threads() {
    let values: Vec<_> = (0..2_500_001).map(|i| i as f32).collect();
    let x = Tensor::new(&[values.len()], &values).to(GPU).unwrap();
    let doubled: Vec<_> = values.iter().map(|x| 2.0 * x).collect();
    assert!(run("add", &[&x, &x]).unwrap().read().values == doubled);
}

#[test]
fn copies_keep_their_values_in_every_direction() {
    let host = Tensor::new(&[3], &[1.0, -2.0, 3.5]);
    let first = host.to(GPU).unwrap();
    let second = first.to(GPU).unwrap();
    assert_ne!(first.data(), second.data());
    drop(first);
    assert_eq!(second.to(CPU).unwrap().read(), host.read());
}

#[test]
fn inputs_on_different_devices_are_refused() {
    let host = Tensor::zeros(&[2]).unwrap();
    assert_fails(run("add", &[&host, &host.to(GPU).unwrap()]), "different devices");
}

#[test]
fn running_out_of_memory_leaves_the_gpu_usable() {
    let [tall, wide] = [[1 << 22, 0], [0, 1 << 22]].map(|shape| Tensor::zeros(&shape).unwrap().to(GPU).unwrap());
    assert_fails(run("matmul", &[&tall, &wide]), "out of memory");
    check_on(GPU, "matmul");
}

#[test]
fn a_plugin_op_refuses_gpu_inputs() {
    plugins::register(&plugins::scale(c"scale_on_gpu")).unwrap();
    let x = Tensor::zeros(&[2]).unwrap().to(GPU).unwrap();
    assert_fails(run("scale_on_gpu", &[&x]), "CPU only");
}
