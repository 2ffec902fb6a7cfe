//! Asks `nvidia-smi` for the driver's version and the GPUs. This is the fallback if the driver's NVML library fails.

use std::process::Command;

use super::gpus::{DriverReport, Gpu};
use crate::sys::process;

/// Returns the driver's version and the GPUs, or `None` if `nvidia-smi` is missing, fails or lists no GPU.
pub(super) fn query() -> Option<DriverReport> {
    // Drivers before 510 refuse `compute_cap`. The GPU's name then fills that column, so the capability is unknown.
    let table = run("driver_version,compute_cap,uuid").or_else(|| run("driver_version,name,uuid"))?;
    parse_table(&table)
}

/// Runs `nvidia-smi`, and returns a CSV table with these `columns` and a row for each GPU.
fn run(columns: &str) -> Option<String> {
    let mut command = Command::new("nvidia-smi");
    command.arg(format!("--query-gpu={columns}")).arg("--format=csv,noheader");
    process::run(&mut command).ok()
}

/// Parses rows that each have the driver's version, a GPU's compute capability, and its UUID.
fn parse_table(table: &str) -> Option<DriverReport> {
    let rows: Vec<&str> = table.lines().filter(|row| !row.trim().is_empty()).collect();
    let version = cell(rows.first()?, 0).parse().ok()?;
    let gpus = rows.iter().map(|row| Gpu { capability: cell(row, 1).parse().ok(), uuid: cell(row, 2).to_owned() });
    Some(DriverReport { version, gpus: gpus.collect() })
}

/// Returns the text in one column of a row. It is empty if the row is too short.
fn cell(row: &str, column: usize) -> &str {
    row.split(',').nth(column).unwrap_or_default().trim()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu::ComputeCapability;

    #[test]
    fn each_row_is_a_gpu_whose_capability_may_be_unknown() {
        let report = parse_table("\n535.54.03, 8.9, GPU-aa\n535.54.03, Tesla K80, GPU-bb\n").unwrap();
        assert_eq!(report.version.to_string(), "535.54.03");
        let gpus: Vec<_> = report.gpus.iter().map(|gpu| (gpu.capability, gpu.uuid.as_str())).collect();
        assert_eq!(gpus, [(Some(ComputeCapability(89)), "GPU-aa"), (None, "GPU-bb")]);
    }

    #[test]
    fn output_without_a_driver_version_is_not_a_report() {
        assert!(parse_table("").is_none());
        assert!(parse_table("No devices were found\n").is_none());
    }
}
