//! The ops in f64, straight from their definitions. This shares no code with the library.

#[derive(Clone, Debug, PartialEq)]
pub struct Array<T> {
    pub shape: Vec<usize>,
    pub values: Vec<T>,
}

impl<T> Array<T> {
    /// Fills an array from a function of each element's index.
    pub fn from_fn(shape: &[usize], mut element: impl FnMut(&[usize]) -> T) -> Self {
        let mut index = vec![0; shape.len()];
        let values = (0..shape.iter().product()).map(|mut rest: usize| {
            for (position, length) in index.iter_mut().zip(shape).rev() {
                (*position, rest) = (rest % length, rest / length);
            }
            element(&index)
        });
        Self { shape: shape.to_vec(), values: values.collect() }
    }
}

impl Array<f32> {
    fn at(&self, index: &[usize]) -> f64 {
        let offset = index.iter().zip(&self.shape).fold(0, |offset, (i, n)| offset * n + i);
        self.values[offset].into()
    }
}

pub fn evaluate(op: &str, inputs: &[Array<f32>]) -> Array<f64> {
    match (op, inputs) {
        ("add", [a, b]) => Array::from_fn(&a.shape, |i| a.at(i) + b.at(i)),
        ("mul", [a, b]) => Array::from_fn(&a.shape, |i| a.at(i) * b.at(i)),
        ("relu", [x]) => Array::from_fn(&x.shape, |i| x.at(i).clamp(0.0, f64::INFINITY)),
        ("softmax", [x]) => softmax(x),
        ("matmul", [a, b]) => Array::from_fn(&[a.shape[0], b.shape[1]], |i| {
            (0..a.shape[1]).map(|k| a.at(&[i[0], k]) * b.at(&[k, i[1]])).sum()
        }),
        ("conv2d", [input, filter]) => conv2d(input, filter),
        _ => panic!("no reference for {op} with {} inputs", inputs.len()),
    }
}

/// As `1 / sum(exp(x[j] - x[i]))`, which needs no maximum.
fn softmax(x: &Array<f32>) -> Array<f64> {
    let last = x.shape.len() - 1;
    Array::from_fn(&x.shape, |i| {
        let mut other = i.to_vec();
        let terms = (0..x.shape[last]).map(|j| {
            other[last] = j;
            if j == i[last] { 1.0 } else { (x.at(&other) - x.at(i)).exp() }
        });
        1.0 / terms.sum::<f64>()
    })
}

fn conv2d(input: &Array<f32>, filter: &Array<f32>) -> Array<f64> {
    let (image, taps) = (&input.shape, &filter.shape);
    let shape = [image[0], taps[0], image[2] - taps[2] + 1, image[3] - taps[3] + 1];
    Array::from_fn(&shape, |i| {
        let products = Array::from_fn(&taps[1..], |t| {
            input.at(&[i[0], t[0], i[2] + t[1], i[3] + t[2]]) * filter.at(&[i[1], t[0], t[1], t[2]])
        });
        products.values.iter().sum()
    })
}
