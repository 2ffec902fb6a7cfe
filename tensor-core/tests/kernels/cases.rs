//! The inputs that every backend is tried on, and the comparison with the reference.

use std::thread;

use crate::api::{self, Tensor};
use crate::reference::{self, Array};

/// Compares `backend` with the reference on every case of `op`.
pub fn check(op: &str, backend: impl Fn(&[Array<f32>]) -> Array<f32>) {
    // Tight enough to fail a product that was rounded to TF32.
    let (absolute, relative) = match op {
        "matmul" | "conv2d" => (5e-5, 1e-5),
        "softmax" => (1e-12, 1e-5),
        _ => (0.0, 1e-7),
    };
    for inputs in cases(op) {
        let shapes: Vec<_> = inputs.iter().map(|input| &input.shape).collect();
        let (actual, expected) = (backend(&inputs), reference::evaluate(op, &inputs));
        assert_eq!(actual.shape, expected.shape, "{op} of {shapes:?}");
        assert_eq!(actual.values.len(), expected.values.len(), "{op} of {shapes:?}");
        for (i, (&actual, &expected)) in actual.values.iter().zip(&expected.values).enumerate() {
            let actual = f64::from(actual);
            let close = if expected.is_finite() {
                (actual - expected).abs() <= absolute + relative * expected.abs()
            } else {
                actual == expected || (actual.is_nan() && expected.is_nan())
            };
            assert!(close, "{op} of {shapes:?}: element {i} is {actual}, not {expected}");
        }
    }
}

/// Checks `op` through the C API, and that it leaves its inputs alone.
pub fn check_on(device: i32, op: &str) {
    check(op, |inputs| {
        let upload = |input: &Array<f32>| Tensor::new(&input.shape, &input.values).to(device);
        let tensors: Vec<_> = inputs.iter().map(|input| upload(input).unwrap()).collect();
        let output = api::run(op, &tensors.iter().collect::<Vec<_>>()).unwrap();
        assert_eq!(output.device(), device);
        for (tensor, input) in tensors.iter().zip(inputs) {
            let bits = |array: &Array<f32>| array.values.iter().map(|x| x.to_bits()).collect::<Vec<_>>();
            assert!(bits(&tensor.read()) == bits(input), "{op} changed an input");
        }
        output.read()
    });
}

/// Has several threads use a tensor that another made, and frees their results on that one.
pub fn check_threads_on(device: i32) {
    let x = Tensor::new(&[2, 2], &[1.0, 2.0, 3.0, 4.0]).to(device).unwrap();
    let image = Tensor::new(&[1, 1, 1, 2], &[3.0, 4.0]).to(device).unwrap();
    let work = || {
        let square = api::run("matmul", &[&x, &x]).unwrap();
        [api::run("add", &[&square, &x]), api::run("conv2d", &[&image, &image])]
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..8).map(|_| scope.spawn(work)).collect();
        for worker in workers {
            let [sum, dot] = worker.join().unwrap();
            assert_eq!(sum.unwrap().read().values, [8.0, 12.0, 18.0, 26.0]);
            assert_eq!(dot.unwrap().read().values, [25.0]);
        }
    });
}

fn cases(op: &str) -> Vec<Vec<Array<f32>>> {
    let elementwise: [&[usize]; 7] = [&[], &[1], &[0], &[3, 0, 2], &[7, 13], &[2, 3, 5, 7], &[1031]];
    let vector = |values: &[f32]| Array { shape: vec![values.len()], values: values.to_vec() };
    let special = vector(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0, 1e18]);
    let pair = |a: &[usize], b: &[usize]| vec![random(a, 1), random(b, 2)];
    let single = |shape: &[usize]| vec![random(shape, 3)];
    match op {
        "add" | "mul" => {
            let cases = elementwise.into_iter().map(|shape| pair(shape, shape));
            cases.chain([vec![special.clone(), special]]).collect()
        }
        "relu" => elementwise.into_iter().map(single).chain([vec![special]]).collect(),
        "softmax" => vec![
            single(&[1]),
            single(&[0]),
            single(&[0, 3]),
            single(&[3, 0]),
            single(&[2, 3, 17]),
            single(&[300, 2]),
            single(&[2, 259]),
            vec![vector(&[1000.0, 1001.0, 999.0, -1000.0])],
            vec![vector(&[-1000.0, -1001.0])],
            vec![vector(&[f32::NEG_INFINITY, 0.5, 2.0])],
        ],
        "matmul" => [
            [1, 1, 1],
            [2, 3, 4],
            [1, 17, 1],
            [9, 1, 5],
            [17, 33, 9],
            [64, 64, 64],
            [5, 300, 37],
            [0, 3, 2],
            [2, 0, 3],
            [2, 3, 0],
        ]
        .map(|[m, k, n]| pair(&[m, k], &[k, n]))
        .into(),
        "conv2d" => vec![
            pair(&[1, 1, 1, 1], &[1, 1, 1, 1]),
            pair(&[2, 3, 7, 9], &[5, 3, 3, 2]),
            pair(&[3, 2, 4, 5], &[2, 2, 4, 5]),
            pair(&[1, 7, 5, 3], &[3, 7, 1, 1]),
            pair(&[1, 16, 8, 8], &[16, 16, 3, 3]),
            pair(&[0, 2, 3, 3], &[2, 2, 2, 2]),
            pair(&[2, 0, 3, 3], &[2, 0, 2, 2]),
            pair(&[2, 2, 3, 3], &[0, 2, 2, 2]),
        ],
        _ => panic!("no cases for {op}"),
    }
}

/// Repeatable values between -1 and 1 that use all of an f32's precision.
fn random(shape: &[usize], seed: u64) -> Array<f32> {
    let mut state = seed;
    Array::from_fn(shape, |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 32) as i32 as f32 / i32::MAX as f32
    })
}
