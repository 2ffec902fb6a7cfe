//! Finds the driver and the GPUs with no toolkit, and without initialising CUDA.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::process::Command;

use super::Gpu;
use crate::model::gpu::ComputeCapability;
use crate::sys::process;
use crate::sys::version::NumericVersion;

pub fn detect() -> Option<(NumericVersion, Vec<Gpu>)> {
    // SAFETY: the library is the driver's NVML, and each signature below is that of its header.
    unsafe { nvml() }.or_else(nvidia_smi)
}

unsafe fn nvml() -> Option<(NumericVersion, Vec<Gpu>)> {
    type Device = *mut c_void;
    let text = |buffer: &[u8]| Some(CStr::from_bytes_until_nul(buffer).ok()?.to_str().ok()?.to_owned());
    let ok = |status: c_int| (status == 0).then_some(());
    // SAFETY: passed on from the caller. Each buffer is as long as the call is told.
    unsafe {
        let library = libloading::Library::new("libnvidia-ml.so.1").ok()?;
        ok(library.get::<unsafe extern "C" fn() -> c_int>(b"nvmlInit_v2").ok()?())?;
        let gpu = |index: c_uint| {
            let (mut device, mut major, mut minor, mut uuid) = (std::ptr::null_mut(), 0, 0, [0; 96]);
            ok(library
                .get::<unsafe extern "C" fn(c_uint, *mut Device) -> c_int>(b"nvmlDeviceGetHandleByIndex_v2")
                .ok()?(index, &mut device))?;
            let capability = library.get::<unsafe extern "C" fn(Device, *mut c_uint, *mut c_uint) -> c_int>(
                b"nvmlDeviceGetCudaComputeCapability",
            );
            let known = capability.is_ok_and(|call| call(device, &mut major, &mut minor) == 0);
            if let Ok(call) =
                library.get::<unsafe extern "C" fn(Device, *mut u8, c_uint) -> c_int>(b"nvmlDeviceGetUUID")
            {
                call(device, uuid.as_mut_ptr(), 96);
            }
            Some(Gpu { capability: known.then_some(ComputeCapability(major * 10 + minor)), uuid: text(&uuid)? })
        };
        let ask = || {
            let (mut driver, mut count) = ([0; 80], 0);
            ok(library.get::<unsafe extern "C" fn(*mut u8, c_uint) -> c_int>(b"nvmlSystemGetDriverVersion").ok()?(
                driver.as_mut_ptr(),
                80,
            ))?;
            ok(library.get::<unsafe extern "C" fn(*mut c_uint) -> c_int>(b"nvmlDeviceGetCount_v2").ok()?(&mut count))?;
            Some((text(&driver)?.parse().ok()?, (0..count).filter_map(gpu).collect()))
        };
        let found = ask();
        if let Ok(shut_down) = library.get::<unsafe extern "C" fn() -> c_int>(b"nvmlShutdown") {
            shut_down();
        }
        found
    }
}

fn nvidia_smi() -> Option<(NumericVersion, Vec<Gpu>)> {
    let query = |fields: &str| {
        let table =
            process::run(Command::new("nvidia-smi").args([&format!("--query-gpu={fields}"), "--format=csv,noheader"]))
                .ok()?;
        let rows = table.lines().filter(|line| !line.trim().is_empty());
        Some(
            rows.map(|line| line.split(',').map(|cell| cell.trim().to_owned()).collect()).collect::<Vec<Vec<String>>>(),
        )
    };
    // Drivers before 510 refuse `compute_cap`.
    let rows = query("driver_version,compute_cap,uuid").or_else(|| query("driver_version,name,uuid"))?;
    let gpu = |row: &Vec<String>| Gpu {
        capability: row.get(1).and_then(|cell| cell.parse().ok()),
        uuid: row.get(2).cloned().unwrap_or_default(),
    };
    Some((rows.first()?.first()?.parse().ok()?, rows.iter().map(gpu).collect()))
}
