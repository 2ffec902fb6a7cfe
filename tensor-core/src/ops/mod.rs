//! The registry of ops, and running one on its inputs' device.

mod builtin;

use std::ffi::CStr;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard};

pub use builtin::{Builtin, Conv2d, Matmul};

use crate::buffer::Device;
use crate::error::{Result, ensure, error};
use crate::plugin::PluginOp;
use crate::tensor::Tensor;
use crate::{gpu, host};

/// Ops are copied out of the registry, so that a kernel never runs under its lock.
#[derive(Clone, Copy)]
pub enum Op {
    Builtin(Builtin),
    Plugin(&'static PluginOp),
}

static REGISTRY: LazyLock<RwLock<Vec<Op>>> = LazyLock::new(|| RwLock::new(Builtin::ALL.map(Op::Builtin).to_vec()));

fn registry() -> RwLockReadGuard<'static, Vec<Op>> {
    REGISTRY.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn count() -> usize {
    registry().len()
}

pub fn at(index: usize) -> Result<Op> {
    let ops = registry();
    let op = ops.get(index).copied();
    op.ok_or_else(|| error!("no op has index {index}: there are {}", ops.len()))
}

pub fn find(name: &CStr) -> Result<Op> {
    let ops = registry();
    ops.iter().copied().find(|op| op.name() == name).ok_or_else(|| {
        let names: Vec<_> = ops.iter().map(|op| op.name().to_string_lossy()).collect();
        error!("unknown op {name:?}: the ops are {}", names.join(", "))
    })
}

pub fn register(new: PluginOp) -> Result<()> {
    let mut ops = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
    let name = new.name.as_c_str();
    ensure!(ops.iter().all(|op| op.name() != name), "an op named {name:?} is already registered");
    ops.push(Op::Plugin(Box::leak(Box::new(new))));
    Ok(())
}

impl Op {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Builtin(op) => op.name(),
            Self::Plugin(op) => &op.name,
        }
    }

    pub fn check_input_count(self, count: usize) -> Result<()> {
        let expected = match self {
            Self::Builtin(op) => op.input_count(),
            Self::Plugin(op) => op.input_count,
        };
        let name = self.name().to_string_lossy();
        let plural = if expected == 1 { "" } else { "s" };
        ensure!(count == expected, "{name}: takes {expected} input{plural}, got {count}");
        Ok(())
    }

    /// The number of inputs must have passed `check_input_count`.
    pub fn run(self, inputs: &[&Tensor]) -> Result<Tensor> {
        common_device(inputs)
            .and_then(|device| match self {
                Self::Builtin(op) => run_builtin(op, inputs, device),
                Self::Plugin(op) => op.run(inputs, device),
            })
            .map_err(|reason| error!("{}: {reason}", self.name().to_string_lossy()))
    }
}

fn common_device(inputs: &[&Tensor]) -> Result<Device> {
    let device = inputs.first().map_or(Device::Cpu, |input| input.device());
    ensure!(
        inputs.iter().all(|input| input.device() == device),
        "the inputs are on different devices: copy them to one with tc_tensor_to"
    );
    Ok(device)
}

fn run_builtin(op: Builtin, inputs: &[&Tensor], device: Device) -> Result<Tensor> {
    let mut output = Tensor::zeros(op.output_shape(inputs)?, device)?;
    // With an empty input the result is empty or a sum of nothing, and vendors' libraries
    // refuse lengths of zero.
    if inputs.iter().all(|input| input.len() > 0) {
        match device {
            Device::Cpu => host::run(op, inputs, &mut output)?,
            Device::Gpu => gpu::run(op, inputs, &mut output)?,
        }
    }
    Ok(output)
}
