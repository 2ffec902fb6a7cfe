//! Other people's cores, fetched from their registries.

use crate::support::clients::{Site, file_url, java, tool};
use crate::support::{Project, Run, read, repository, sha256, strings};

/// The manual's example that holds this text.
fn documented(text: &str) -> String {
    let page = read(repository("docs/adopting.md"));
    page.split("```toml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .find(|example| example.contains(text))
        .unwrap()
        .to_owned()
}

#[test]
#[ignore = "needs network, pip, jdk, pkg-config, podman"]
fn rure_releases_from_init_and_its_own_c_tests_pass_against_both_libraries() {
    let project = Project::pinned();
    let fetch = r#"rm ./*; cargo init -q --lib --vcs none ../user; cd ../user; cargo add -q rure@0.2; cargo vendor -q
        cp -r vendor/rure/. ../project; cd ..; rm -r user"#;
    project.sh(fetch).ok();
    project.write("matrix.lock", read(repository("matrix.lock"))).tool("init").ok();
    project.tool("release --verify").ok().says("archive jar wheel image").never_says("not checked");
    let script = r#"mkdir use; tar -C use --strip-components 1 -xf dist/repo/archives/rure-*-cpu.tar.gz
        cc ctest/test.c -I use/include -L use/lib -lrure -o shared; LD_LIBRARY_PATH=use/lib ./shared
        cc ctest/test.c -I use/include use/lib/librure.a -lpthread -ldl -lm -o static; ./static"#;
    let ran = project.sh(script).ok().never_says("FAILED");
    assert_eq!(ran.all().matches("PASSED: test_is_match").count(), 2, "{}", ran.all());
}

const ON_CUDARC: &str = r#"
/// The first of some random numbers from the GPU, or -1 if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn demo_random() -> f32 {
    draw().unwrap_or(-1.0)
}

#[cfg(feature = "cuda")]
fn draw() -> Option<f32> {
    let stream = cudarc::driver::CudaContext::new(0).ok()?.default_stream();
    let mut numbers = stream.alloc_zeros::<f32>(4).ok()?;
    cudarc::curand::CudaRng::new(1, stream.clone()).ok()?.fill_with_uniform(&mut numbers).ok()?;
    stream.clone_dtoh(&numbers).ok()?.pop()
}

#[cfg(not(feature = "cuda"))]
fn draw() -> Option<f32> {
    None
}

#[cfg(feature = "cuda")]
#[test]
fn draws_on_the_gpu() {
    assert!(demo_random() >= 0.0);
}
"#;

#[test]
#[ignore = "needs network, pip, jdk, pkg-config"]
fn full_a_crate_on_cudarc_builds_against_the_stub_and_is_untested() {
    let project = Project::pinned().with_crate(&[]);
    let dependency = "cudarc = { version = '0.19', optional = true, default-features = false, features = ['std', 'driver', 'curand', 'dynamic-linking'] }";
    project.edit(
        "Cargo.toml",
        "[features]",
        &format!("[dependencies]\n{dependency}\n[features]\ncuda = ['dep:cudarc']"),
    );
    project.write("src/lib.rs", format!("{}{ON_CUDARC}", crate::support::LIB_RS));
    let matrix = |more: &str| {
        format!(
            "{}{more}{}[archive]\nruntime = 'bundled'\n[image]\nenabled = false",
            crate::support::CRATE,
            documented("cudarc/")
        )
    };
    project
        .matrix(matrix(""))
        .tool("test")
        .ok()
        .says("draws_on_the_gpu fails with the driver's stub, and counts as not run");
    project
        .matrix(matrix("device-tests = 'on_the_gpu'\n"))
        .tool("release --verify")
        .ok()
        .says("untested: 3 passed, 1 need a GPU")
        .says("not checked: it needs the driver's libcuda.so.1");
    assert_eq!(strings(&project.json("dist/manifest.json")["variants"], "tests"), ["passed", "untested"]);
    project.sh("readelf -d dist/stage/*cu129/lib/libdemo.so").ok().says("[libcuda.so.1]").says("[libcurand.so.10]");
    project
        .sh("tar tf dist/packages/*cu129.tar.gz; find dist/stage")
        .ok()
        .says("lib/libcurand.so.10")
        .never_says("libcuda.so");
}

#[test]
#[ignore = "needs network, pip, jdk, jna, pkg-config, podman, cmake4"]
fn full_lightgbm_builds_through_cmake_keeps_the_glibc_floor_and_answers() {
    let project = Project::pinned();
    project.sh("python3 -m pip download -q --no-deps --no-binary lightgbm lightgbm==4.7.0; mkdir source; tar -C source --strip-components 1 -xf lightgbm-*.tar.gz").ok();
    assert_eq!(
        sha256(project.path("lightgbm-4.7.0.tar.gz")),
        "f8e20f682c9aabd000bcf4a7ed8aa6f473c1adfecccae34ec24e823d156f4af0"
    );
    let mut release = project.matrix(documented("lightgbm")).tool("release --verify");
    release
        .env("PATH", format!("{}:{}", tool("cmake4/bin").display(), std::env::var("PATH").unwrap()))
        .ok()
        .never_says("not checked");
    assert!(project.artifact("wheel", "cpu").to_str().unwrap().ends_with("manylinux_2_17_x86_64.whl"));

    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["lightgbm-native[cpu]"]);
    let script = "import ctypes, lightgbm_native; core, count = lightgbm_native.load(), ctypes.c_int()
print(core.LGBM_SetMaxThreads(3), core.LGBM_GetMaxThreads(ctypes.byref(count)), count.value, 'lightgbm_native_cpu/lib/libgomp' in open('/proc/self/maps').read())";
    assert_eq!(site.python().args(["-c", script]).ok().stdout, "0 0 3 True\n");
    let call = r#"class M { public static void main(String[] it) {
        System.out.print(com.sun.jna.NativeLibrary.getInstance(local.lightgbm.NativeLoader.load().toString()).getFunction("LGBM_GetLastError").invokeString(new Object[0], false)); } }"#;
    let jars = [project.artifact("jar", ""), project.artifact("jar", "cpu"), "/usr/share/java/jna.jar".into()];
    assert_eq!(java(&project.write("M.java", call).dir, &jars).arg("M.java").ok().stdout, "Everything is fine");
}
