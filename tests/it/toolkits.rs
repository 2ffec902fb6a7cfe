//! Every other built-in toolkit and platform, with the real packages.

use crate::support::clients::{Site, file_url, run_image, skopeo};
use crate::support::{CRATE, Project, Run, read, sh, snapshot, strings};

/// The variant's library must need this `libcudart`, and hold PTX of this version.
fn has_toolkit(project: &Project, variant: &str, cudart: &str, ptx: &str) {
    let script = r#"readelf -d "$1"; grep -ao '\.version [0-9]\.[0-9]' "$1" | sort -u | xargs"#;
    let ran = sh(script, [&project.stage(variant).join("lib/libtensor_core.so")]).ok();
    ran.says(&format!("[libcudart.so.{cudart}]")).says(&format!("\n.version {ptx}\n"));
}

#[test]
#[ignore = "needs network"]
fn full_each_old_variant_links_its_own_toolkit() {
    let project = Project::tensor_core("old");
    project.tool("test --variant gpu-cu92,gpu-cu100,gpu-cu101-mkl --locked").ok();
    for (variant, cudart, ptx) in
        [("gpu-cu92", "9.2", "6.2"), ("gpu-cu100", "10.0", "6.3"), ("gpu-cu101-mkl", "10.1", "6.4")]
    {
        has_toolkit(&project, variant, cudart, ptx);
    }
}

#[test]
#[ignore = "needs network, pip, jdk, pkg-config"]
fn full_cuda_12_and_13_build_native_code_and_load_with_cudnn_9() {
    let project = Project::tensor_core("new");
    project
        .edit("matrix.toml", "[maven]", "[image]\nenabled = false\n[maven]")
        .tool("release --variant gpu-cu129,gpu-cu130 --verify --locked")
        .ok()
        .never_says("not checked");
    for (variant, cudart, ptx, oldest) in [("gpu-cu129", "12", "8.8", 50), ("gpu-cu130", "13", "9.0", 75)] {
        has_toolkit(&project, variant, cudart, ptx);
        let code = &project.json(&format!("dist/stage/linux-x86_64-{variant}/stage.json"))["audit"]["gpu_code"];
        assert!(code["native"][0] == oldest && code["ptx"] == serde_json::json!([120]), "{code}");
        assert!(project.artifact("wheel", variant).to_str().unwrap().ends_with("manylinux_2_28_x86_64.whl"));
    }
    // NVIDIA's own wheels, from the index that pip is set up for.
    let site = Site(tempfile::tempdir().unwrap());
    sh(r#"python3 -m pip install -q --no-cache-dir --find-links "$1" --target "$2" 'tensor-core-native-gpu-cu130[sdk]'"#, [&project.path("dist/packages"), &site.0.path()]).ok();
    site.python()
        .env("TENSOR_CORE_VARIANT", "gpu-cu130")
        .arg(project.path("examples/python/multiply.py"))
        .ok()
        .says("gpu-cu130 [58.0");
}

#[test]
#[ignore = "needs network"]
fn full_the_cuda_10_2_and_11_8_definitions_build() {
    let project = Project::tensor_core("between");
    let core = read(project.path("matrix.toml")).split("[matrix]").next().unwrap().to_owned();
    let matrix =
        "[matrix]\nbackend = ['gpu']\ncuda = [10.2, 11.8]\ncudnn = [7, 8]\nexclude = [{ cuda = '10.2', cudnn = '8' }]";
    project.write("matrix.toml", core + matrix).tool("test").ok();
    has_toolkit(&project, "gpu-cu102", "10.2", "6.5");
    has_toolkit(&project, "gpu-cu118", "11.0", "7.8");
}

#[test]
#[ignore = "needs network, g++"]
fn full_a_crate_that_calls_nvcc_through_cc_builds_for_each_sm() {
    let project = Project::pinned().with_crate(&["cuda"]);
    project.edit("Cargo.toml", "[features]", "[build-dependencies]\ncc = '1'\n[features]");
    let script = r#"fn main() {
        assert_eq!(std::env::var("DEBUG").unwrap(), "false", "cc would pass -G, which turns optimisation off");
        let sm = std::env::var("CUDA_COMPUTE_CAP").unwrap();
        cc::Build::new().cuda(true).cudart("shared").flag(format!("-gencode=arch=compute_{sm},code=sm_{sm}")).file("kernel.cu").compile("kernel");
    }"#;
    project.write("build.rs", script);
    project.write("kernel.cu", "__global__ void twice(float *x) { *x *= 2; }\nextern \"C\" int demo_launch(float *x) { twice<<<1, 1>>>(x); return cudaGetLastError(); }");
    let matrix = "exports = ['demo_*']\n[matrix]\nbackend = ['gpu']\ncuda = ['12.9', '13.0']\nsm = [80, 120]\n[variants.backend.gpu]\ncomponents = ['nvcc']";
    project
        .matrix(format!("{CRATE}{matrix}"))
        .tool("test --variant gpu-cu129-sm80,gpu-cu130-sm120")
        .ok()
        .never_says("not reproducible");
    let first = snapshot(project.stage("gpu-cu130-sm120").join("lib"));
    project.tool("build --variant gpu-cu130-sm120").env("CARGO_TARGET_DIR", project.path("elsewhere")).ok();
    assert_eq!(snapshot(project.stage("gpu-cu130-sm120").join("lib")), first);
    for (variant, sm) in [("gpu-cu129-sm80", 80), ("gpu-cu130-sm120", 120)] {
        assert_eq!(
            project.json(&format!("dist/stage/linux-x86_64-{variant}/stage.json"))["audit"]["gpu_code"]["native"],
            serde_json::json!([sm])
        );
    }
    project
        .edit("build.rs", "{sm},code=sm_{sm}\"))", "90,code=sm_90{:.0}\", sm))")
        .tool("build --variant gpu-cu129-sm80")
        .fails(1)
        .says("lacks native code for sm_80");
}

#[test]
#[ignore = "needs network, pip, jdk, pkg-config, podman, skopeo, umoci, runc"]
fn full_dynamic_mkl_ships_the_kernels_that_it_opens_by_name() {
    let project = Project::tensor_core("dynamic");
    project.tool("release --variant mkl-dynamic --verify --locked").ok().never_says("not checked");
    sh(r#"readelf -d "$1""#, [&project.stage("mkl-dynamic").join("lib/libtensor_core.so")])
        .ok()
        .says("[libmkl_rt.so.2]");
    run_image(&format!("oci:{}:1.5.0-mkl-dynamic", project.path("dist/repo/oci").display()))
        .exits(0)
        .says("matmul: 58 64 139 154");
}

#[test]
#[ignore = "needs network, pip"]
fn full_a_bundled_wheel_loads_in_a_clean_environment_and_reports_its_cudnn() {
    let project = Project::tensor_core("bundled");
    project
        .edit("matrix.toml", "[maven]", "[wheel]\nruntime = 'bundled'\n[image]\nenabled = false\n[maven]")
        .tool("release --variant gpu-cu101")
        .ok();
    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["tensor-core-native[gpu-cu101]"]);
    let script = "import ctypes, tensor_core_native as it; info = it.load('gpu-cu101').tc_build_info; info.restype = ctypes.c_char_p; print(info())";
    site.python().args(["-c", script]).ok().says("7605");
    assert!(snapshot(site.0.path()).contains("licenses/cudnn/"));
}

#[test]
#[ignore = "needs network, qemu, auditwheel, skopeo, umoci"]
fn full_aarch64_is_cross_built_tested_under_qemu_and_joins_the_index() {
    let project = Project::tensor_core("arm");
    let variants = project.tool("release --variant cpu --platform all --json --locked").ok().json()["variants"].clone();
    assert!(
        variants[1]["platform"] == "linux-aarch64"
            && variants[1]["evidence"]["passed_on_shipped"] == variants[0]["evidence"]["passed_on_shipped"],
        "{variants}"
    );
    project
        .sh("readelf -hd dist/stage/linux-aarch64-cpu/lib/libtensor_core.so")
        .ok()
        .says("AArch64")
        .says("rpath: [$ORIGIN]");
    project
        .sh("auditwheel show dist/packages/*aarch64.whl | xargs; ls dist/packages")
        .ok()
        .says("tag: manylinux_2_17_aarch64")
        .says("1.5.0-linux-aarch_64-cpu.jar");
    let index = skopeo()
        .args(["inspect", "--raw", &format!("oci:{}:1.5.0-cpu", project.path("dist/repo/oci").display())])
        .ok()
        .json();
    let platforms: serde_json::Value =
        index["manifests"].as_array().unwrap().iter().map(|it| it["platform"].clone()).collect();
    assert_eq!(strings(&platforms, "architecture"), ["amd64", "arm64"]);
    let run = "skopeo --insecure-policy --override-arch arm64 copy -q oci:dist/repo/oci:1.5.0-cpu oci:dist/arm:it; umoci unpack --rootless --image dist/arm:it dist/bundle
        qemu-aarch64 -L dist/bundle/rootfs -E LD_LIBRARY_PATH=dist/bundle/rootfs/opt/tensor-core/lib dist/bundle/rootfs/opt/tensor-core/bin/smoke";
    project.sh(run).ok().says("matmul: 58 64 139 154");
}

#[test]
#[ignore = "needs network"]
fn full_two_clones_give_the_same_bytes() {
    let release = |folder: &str, setup: &str, jobs: u32| {
        let project = Project::tensor_core(folder);
        let mut shell = project.sh(&format!("{setup}; exec \"$TOOL\" release --variant cpu,mkl,gpu-cu101 -j {jobs}"));
        shell
            .env("TOOL", project.tool("").get_program())
            .env("XTASK_DIST_CACHE", &project.cache)
            .env_remove("CARGO_TARGET_DIR")
            .ok();
        snapshot(project.path("dist/packages"))
    };
    assert_eq!(release("clone", "umask 022", 2), release("änother clone", "umask 077; export TZ=Asia/Tokyo", 1));
}
