//! The lengths of a tensor's axes.

use std::fmt;

use crate::error::{Result, ensure, error};

pub const MAX_RANK: usize = 8;

/// Axis lengths of which no product, counted in bytes, overflows `isize`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Shape {
    rank: usize,
    dims: [usize; MAX_RANK],
}

impl Shape {
    pub fn new(lengths: &[usize]) -> Result<Self> {
        let rank = lengths.len();
        Self::check_rank(rank)?;
        // Empty axes are left out, so that kernels can multiply any of the others unchecked.
        lengths
            .iter()
            .try_fold(size_of::<f32>(), |bytes, &n| bytes.checked_mul(n.max(1)))
            .filter(|&bytes| isize::try_from(bytes).is_ok())
            .ok_or_else(|| error!("shape {lengths:?} is too large"))?;
        let mut dims = [0; MAX_RANK];
        dims[..rank].copy_from_slice(lengths);
        Ok(Self { rank, dims })
    }

    pub fn check_rank(rank: usize) -> Result<()> {
        ensure!(rank <= MAX_RANK, "rank {rank} is over the limit of {MAX_RANK}");
        Ok(())
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims[..self.rank]
    }

    pub fn elements(&self) -> usize {
        self.dims().iter().product()
    }

    /// The lengths, if there are exactly `RANK` of them.
    pub fn of_rank<const RANK: usize>(&self) -> Result<[usize; RANK]> {
        let dims = self.dims().try_into();
        dims.map_err(|_| error!("needs a tensor of rank {RANK}, got shape {self}"))
    }

    pub fn last_axis(&self) -> Result<usize> {
        let last = self.dims().last().copied();
        last.ok_or_else(|| error!("needs at least one axis, got a scalar"))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.dims())
    }
}

/// A length as the 32-bit integer that BLAS and cuDNN take.
#[cfg(any(feature = "mkl", feature = "cuda"))]
pub fn to_c_int(length: usize) -> Result<std::ffi::c_int> {
    let converted = length.try_into();
    converted.map_err(|_| error!("length {length} is over this backend's limit of {}", i32::MAX))
}
