//! The logic of the CUDA kernels, compiled as C and run one thread after another.
//!
//! This tests `kernels/`, not the library, and says nothing of how they behave on a GPU.

use crate::cases::check;
use crate::reference::Array;

unsafe extern "C" {
    safe fn become_cuda_thread(blocks: u32, threads: u32, block: u32, thread: u32);
    fn add_f32(a: *const f32, b: *const f32, out: *mut f32, len: usize);
    fn mul_f32(a: *const f32, b: *const f32, out: *mut f32, len: usize);
    fn relu_f32(x: *const f32, out: *mut f32, len: usize);
    fn softmax_f32(x: *const f32, out: *mut f32, rows: usize, width: usize);
    fn conv2d_f32(
        input: *const f32,
        filter: *const f32,
        out: *mut f32,
        n: usize,
        c: usize,
        h: usize,
        w: usize,
        o: usize,
        kh: usize,
        kw: usize,
    );
}

/// Runs `kernel` on a grid that has more threads than some cases have items, and fewer than others.
fn launch(shape: &[usize], kernel: impl Fn(*mut f32)) -> Array<f32> {
    const BLOCKS: u32 = 3;
    const THREADS: u32 = 8;
    const UNTOUCHED: f32 = -12345.0;
    let len: usize = shape.iter().product();
    let mut values = vec![UNTOUCHED; len + (BLOCKS * THREADS) as usize];
    for index in 0..BLOCKS * THREADS {
        become_cuda_thread(BLOCKS, THREADS, index / THREADS, index % THREADS);
        kernel(values.as_mut_ptr());
    }
    assert!(values.drain(len..).all(|x| x == UNTOUCHED), "the kernel wrote past its output");
    Array { shape: shape.to_vec(), values }
}

#[test]
fn add_matches_the_reference() {
    check("add", |inputs| {
        let (a, b) = (&inputs[0].values, &inputs[1].values);
        // SAFETY: all three arrays have this length.
        launch(&inputs[0].shape, |out| unsafe { add_f32(a.as_ptr(), b.as_ptr(), out, a.len()) })
    });
}

#[test]
fn mul_matches_the_reference() {
    check("mul", |inputs| {
        let (a, b) = (&inputs[0].values, &inputs[1].values);
        // SAFETY: all three arrays have this length.
        launch(&inputs[0].shape, |out| unsafe { mul_f32(a.as_ptr(), b.as_ptr(), out, a.len()) })
    });
}

#[test]
fn relu_matches_the_reference() {
    check("relu", |inputs| {
        let Array { shape, values } = &inputs[0];
        // SAFETY: both arrays have this length.
        launch(shape, |out| unsafe { relu_f32(values.as_ptr(), out, values.len()) })
    });
}

#[test]
fn softmax_matches_the_reference() {
    check("softmax", |inputs| {
        let Array { shape, values } = &inputs[0];
        let width = shape[shape.len() - 1];
        let rows = values.len().checked_div(width).unwrap_or(0);
        // SAFETY: both arrays have `rows * width` elements.
        launch(shape, |out| unsafe { softmax_f32(values.as_ptr(), out, rows, width) })
    });
}

#[test]
fn conv2d_matches_the_reference() {
    check("conv2d", |inputs| {
        let [n, c, h, w] = inputs[0].shape[..].try_into().unwrap();
        let [o, _, kh, kw] = inputs[1].shape[..].try_into().unwrap();
        let (input, filter) = (inputs[0].values.as_ptr(), inputs[1].values.as_ptr());
        // SAFETY: the lengths are those of the three arrays.
        launch(&[n, o, h - kh + 1, w - kw + 1], |out| unsafe { conv2d_f32(input, filter, out, n, c, h, w, o, kh, kw) })
    });
}
