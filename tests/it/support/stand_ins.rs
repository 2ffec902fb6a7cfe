//! Stand-ins for the hardware that a test machine lacks, and small SDKs that show faults.

use std::path::{Path, PathBuf};

use super::{Project, Run, fill, fixture, path_with, sh, write};

/// Compiles a library that needs not even glibc, and links its SONAME and `.so` to it.
pub fn library(dir: &Path, file: &str, soname: &str, code: &str) {
    write(dir.join("source.c"), code);
    let script = fixture!("toolkit/link-library.sh");
    sh(script, [&dir, &file, &soname]).ok();
}

fn cudnn_source(version: u32) -> String {
    fill(fixture!("toolkit/cudnn.c.in"), &[("version", &version)])
}

/// A cuDNN whose file is named by its SONAME alone, as in a vendor's wheel.
pub fn cudnn(dir: &Path, soname: &str, version: u32) {
    library(dir, soname, soname, &cudnn_source(version));
}

/// The libraries of CUDA 10.1 and cuDNN 7.6.5.
pub fn toolkit(root: &Path) {
    let lib = root.join("lib");
    library(&lib, "libcudart.so.10.1.243", "libcudart.so.10.1", fixture!("toolkit/cudart.c"));
    library(&lib, "libcublasLt.so.10.2.1", "libcublasLt.so.10", "int lt;");
    library(&lib, "libcublas.so.10.2.1", "libcublas.so.10", fixture!("toolkit/cublas.c"));
    library(&lib, "libcudnn.so.7.6.5", "libcudnn.so.7", &cudnn_source(7605));
    write(root.join("EULA.txt"), "The stand-in's licence.\n");
}

/// With `Project::with_toolkit`, the variants `cpu` and `gpu-cu101` of the C core.
pub const GPU_MATRIX: &str = fixture!("toolkit/gpu-matrix.toml");

impl Project {
    pub fn with_toolkit(self) -> Self {
        toolkit(&self.path("toolkit"));
        self
    }

    /// The folder of an NVML that reports this driver and these GPUs, beside a `libcuda` that aborts when loaded.
    pub fn driver(&self, version: &str, gpus: &[u32]) -> PathBuf {
        let list: String = gpus.iter().map(|gpu| format!("{gpu}, ")).collect();
        let code =
            fill(fixture!("toolkit/nvml.c.in"), &[("gpus", &list), ("count", &gpus.len()), ("version", &version)]);
        let dir = self.path(&format!("driver-{version}-{}", list.replace(", ", "_")));
        library(&dir, "libnvidia-ml.so.1", "libnvidia-ml.so.1", &code);
        library(&dir, "libcuda.so.1", "libcuda.so.1", fixture!("toolkit/aborting-libcuda.c"));
        dir
    }

    /// A PATH whose `nvidia-smi` runs this script.
    pub fn nvidia_smi(&self, script: &str) -> String {
        self.write("smi/nvidia-smi", format!("#!/bin/sh\n{script}\n")).sh("chmod +x smi/nvidia-smi").ok();
        path_with(&self.path("smi"))
    }
}
