//! Stand-ins for the hardware that a test machine lacks, and small SDKs that show faults.

use std::path::{Path, PathBuf};

use super::{Project, Run, sh, write};

/// Compiles a library that needs not even glibc, and links its SONAME and `.so` to it.
pub fn library(dir: &Path, file: &str, soname: &str, code: &str) {
    write(dir.join("source.c"), code);
    let script = r#"cd "$1"; cc -shared -fPIC -nostdlib source.c -Wl,-soname,"$3" -o "$2"; rm source.c
        [ "$2" = "$3" ] || ln -sf "$2" "$3"; ln -sf "$2" "${3%%.so*}.so""#;
    sh(script, [&dir, &file, &soname]).ok();
}

/// A cuDNN whose file is named by its SONAME alone, as in a vendor's wheel.
pub fn cudnn(dir: &Path, soname: &str, version: u32) {
    library(dir, soname, soname, &format!("unsigned long cudnnGetVersion(void) {{ return {version}; }}"));
}

/// The libraries of CUDA 10.1 and cuDNN 7.6.5.
pub fn toolkit(root: &Path) {
    let lib = root.join("lib");
    library(
        &lib,
        "libcudart.so.10.1.243",
        "libcudart.so.10.1",
        "int cudaRuntimeGetVersion(int *version) { return 35; }",
    );
    library(&lib, "libcublasLt.so.10.2.1", "libcublasLt.so.10", "int lt;");
    library(
        &lib,
        "libcublas.so.10.2.1",
        "libcublas.so.10",
        "int cublasGetProperty(int part, int *value) { *value = part ? 2 : 10; return 0; }",
    );
    library(&lib, "libcudnn.so.7.6.5", "libcudnn.so.7", "unsigned long cudnnGetVersion(void) { return 7605; }");
    write(root.join("EULA.txt"), "The stand-in's licence.\n");
}

/// With `Project::with_toolkit`, the variants `cpu` and `gpu-cu101` of the C core.
pub const GPU_MATRIX: &str = r#"
[matrix]
backend = ["cpu", "gpu"]
cuda = ["10.1"]
cudnn = ["7"]
[variants.cuda."10.1"]
path = "toolkit"
env = { CFLAGS = "-DWITH_SDK" }
[variants.cudnn.7]
path = "toolkit"
"#;

impl Project {
    pub fn with_toolkit(self) -> Self {
        toolkit(&self.path("toolkit"));
        self
    }

    /// The folder of an NVML that reports this driver and these GPUs, beside a `libcuda` that aborts when loaded.
    pub fn driver(&self, version: &str, gpus: &[u32]) -> PathBuf {
        let list: String = gpus.iter().map(|gpu| format!("{gpu}, ")).collect();
        let code = format!(
            r#"static const int gpus[] = {{ {list} 0 }};
            static int copy(char *to, const char *from) {{ while ((*to++ = *from++)); return 0; }}
            int nvmlInit_v2(void) {{ return 0; }}
            int nvmlShutdown(void) {{ return 0; }}
            int nvmlSystemGetDriverVersion(char *text, unsigned size) {{ return copy(text, "{version}"); }}
            int nvmlDeviceGetCount_v2(unsigned *count) {{ *count = {}; return 0; }}
            int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **gpu) {{ *gpu = gpus + index; return 0; }}
            int nvmlDeviceGetCudaComputeCapability(const int *gpu, int *major, int *minor) {{ *major = *gpu / 10; *minor = *gpu % 10; return 0; }}
            int nvmlDeviceGetUUID(const int *gpu, char *text, unsigned size) {{ copy(text, "GPU-?abc"); text[4] = '0' + (gpu - gpus); return 0; }}"#,
            gpus.len()
        );
        let dir = self.path(&format!("driver-{version}-{}", list.replace(", ", "_")));
        library(&dir, "libnvidia-ml.so.1", "libnvidia-ml.so.1", &code);
        library(
            &dir,
            "libcuda.so.1",
            "libcuda.so.1",
            "__attribute__((constructor)) static void trap(void) { __builtin_trap(); }",
        );
        dir
    }

    /// A PATH whose `nvidia-smi` runs this script.
    pub fn nvidia_smi(&self, script: &str) -> String {
        self.write("smi/nvidia-smi", format!("#!/bin/sh\n{script}\n")).sh("chmod +x smi/nvidia-smi").ok();
        format!("{}:{}", self.path("smi").display(), std::env::var("PATH").unwrap())
    }
}
