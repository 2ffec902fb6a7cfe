//! A machine's NVIDIA GPUs, and which of them `CUDA_VISIBLE_DEVICES` lets a program use.

use crate::model::gpu::ComputeCapability;
use crate::sys::version::NumericVersion;

/// What the NVIDIA driver reports about itself and the machine.
#[derive(Debug)]
pub(super) struct DriverReport {
    pub version: NumericVersion,
    /// All GPUs, whether CUDA may use them or not.
    pub gpus: Vec<Gpu>,
}

/// One GPU of a machine.
#[derive(Debug, Clone)]
pub struct Gpu {
    /// Its compute capability, unless the driver is too old to tell.
    pub capability: Option<ComputeCapability>,
    /// Its identifier, which starts with `GPU-`. It is empty if it is unknown.
    pub uuid: String,
}

/// Returns the compute capability of each of the `gpus` that `CUDA_VISIBLE_DEVICES` lets CUDA use.
pub fn visible(gpus: &[Gpu]) -> Vec<Option<ComputeCapability>> {
    // The project's `sys::env::var` treats empty as unset, but here empty hides every GPU and unset hides none.
    let setting = std::env::var("CUDA_VISIBLE_DEVICES").ok();
    select_visible(gpus, setting.as_deref()).into_iter().map(|gpu| gpu.capability).collect()
}

/// Returns the GPUs that a value of `CUDA_VISIBLE_DEVICES` selects. As in CUDA, the first invalid entry ends the list.
///
/// All GPUs are returned if the variable is unset. The same goes for a MIG instance, which is a slice of a GPU: its
/// name does not say which GPU it belongs to.
fn select_visible<'a>(gpus: &'a [Gpu], setting: Option<&str>) -> Vec<&'a Gpu> {
    match setting {
        Some(list) if !list.starts_with("MIG-") => {
            list.split(',').map_while(|entry| find_gpu(gpus, entry.trim())).collect()
        }
        _ => gpus.iter().collect(),
    }
}

/// Returns the GPU that `entry` names, by its index or by the start of its UUID.
fn find_gpu<'a>(gpus: &'a [Gpu], entry: &str) -> Option<&'a Gpu> {
    if let Ok(index) = entry.parse::<usize>() {
        gpus.get(index)
    } else if entry.starts_with("GPU-") {
        gpus.iter().find(|gpu| gpu.uuid.starts_with(entry))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visible_uuids(setting: Option<&str>) -> Vec<String> {
        let gpus = ["GPU-aa11", "GPU-bb22"].map(|uuid| Gpu { capability: None, uuid: uuid.to_owned() });
        select_visible(&gpus, setting).into_iter().map(|gpu| gpu.uuid.clone()).collect()
    }

    #[test]
    fn all_gpus_are_visible_without_a_list_or_with_a_mig_instance() {
        assert_eq!(visible_uuids(None), ["GPU-aa11", "GPU-bb22"]);
        assert_eq!(visible_uuids(Some("MIG-1a")), ["GPU-aa11", "GPU-bb22"]);
    }

    #[test]
    fn a_list_selects_by_index_or_uuid_prefix_in_its_own_order() {
        assert_eq!(visible_uuids(Some("1, 0")), ["GPU-bb22", "GPU-aa11"]);
        assert_eq!(visible_uuids(Some("GPU-b")), ["GPU-bb22"]);
    }

    #[test]
    fn a_list_ends_at_the_first_entry_that_names_no_gpu() {
        assert_eq!(visible_uuids(Some("0,7,1")), ["GPU-aa11"]);
        for setting in ["", "-1", "G", "GPU-cc,0"] {
            assert!(visible_uuids(Some(setting)).is_empty(), "{setting}");
        }
    }
}
