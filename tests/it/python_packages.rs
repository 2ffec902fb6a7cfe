//! Extension modules, the project's own Python packages and their tests.

use std::process::Command;

use crate::support::clients::{Site, clean, file_url, tool};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, fixture, read};

/// It names no module: that is found in maturin's settings.
const CRATE: &str = "[core]\ncrate = '.'\n";
const DEVICE_TESTS: &str = "device-tests = 'on_the_device'\n";

fn index(project: &Project) -> String {
    file_url(&project.path("dist/repo/simple"))
}

fn mixed() -> Project {
    let project = Project::bare();
    project.copy_fixture("python/mixed");
    project
}

fn ctypes_package(more: &str) -> Project {
    let project = Project::bare();
    project.copy_fixture("python/ctypes").c_matrix(format!("{more}[wheel]\nsource = 'wrapper'\n"));
    project
}

#[test]
#[ignore = "needs network, pip, venv, python3.10, twine"]
fn a_pyo3_core_with_two_variants_runs_the_right_one_and_keeps_its_package() {
    let project = mixed().with_toolkit();
    project.write("python/demo/_core.cpython-311-x86_64-linux-gnu.so", "left by maturin develop");
    let gpu = GPU_MATRIX.replace("cudnn = [\"7\"]", "");
    project
        .matrix(format!("{CRATE}{DEVICE_TESTS}{gpu}"))
        .tool("release --verify")
        .ok()
        .says("untested: 3 passed, 1 need a GPU");
    project.sh("ls dist/packages dist/stage/*/lib").ok().says("demo_kit_cpu-2.0.0rc1-cp39-abi3-").never_says(".a\n");
    let wheels = ["", "cpu"].map(|variant| project.artifact("wheel", variant));
    Command::new(tool("twine/bin/python")).args(["-m", "twine", "check"]).args(&wheels).ok();
    let listed = Command::new("python3").args(["-m", "zipfile", "-l"]).arg(&wheels[0]).ok();
    listed.says("demo/_core.pyi").says("demo/py.typed").never_says("notes.txt").never_says(".so");

    // A machine with a GPU proves the variant from its stage alone.
    let driver = project.driver("550.54", &[75]);
    let mut on_gpu = project.tool("test --require-device --stage dist/stage/linux-x86_64-gpu-cu101");
    on_gpu.env("LD_LIBRARY_PATH", &driver).ok().says("4 passed");

    project.sh("python3 -m pip download --quiet --dest links six").ok();
    let links = format!("--find-links={}", project.path("links").display());
    let plain = Site::install(&index(&project), &[&links, "--pre", "demo-kit"]);
    let printed = plain.python().args(["-c", fixture!("python/metadata.py")]).env("LD_LIBRARY_PATH", &driver).ok();
    assert_eq!(
        printed.stdout,
        "2.0.0rc1\nA demo & its kit\n>=3.10,>=3.9\nMIT\ndemo@example.org\nChanges, https://example.org/demo/changes\n\
         cpu demo._core cpu\n"
    );
    let both = Site::install(&index(&project), &[&links, "--pre", "demo-kit[gpu,pretty]"]);
    let script = || {
        let mut script = clean(both.0.path().join("bin/demo-backend"), &project.dir);
        script.env("PYTHONPATH", both.0.path());
        script
    };
    assert_eq!(script().ok().stdout, "cpu\n");
    assert_eq!(script().env("LD_LIBRARY_PATH", &driver).ok().stdout, "gpu\n");
    script().env("DEMO_KIT_VARIANT", "other").fails(1).says("ImportError: Demo.Kit 2.0.0rc1 has no variant other");

    // The package is part of what the tests are about.
    project.edit("python/demo/cli.py", "print(backend())", "print('broken')");
    project
        .tool("package --variant cpu")
        .fails(1)
        .says("tests failed: tests/test_demo.py::test_the_script_is_installed");
    project.edit("pyproject.toml", "demo._core", "demo._other");
    project.tool("build --variant cpu").fails(1).says("does not define the module `_other`").says("it defines _core");
}

#[test]
#[ignore = "needs network"]
fn a_module_that_is_not_for_the_stable_abi_is_refused_before_anything_is_compiled() {
    let project = mixed();
    project.edit("Cargo.toml", "\"abi3-py39\", ", "").matrix(CRATE);
    project.tool("release").fails(2).says("stable ABI").says("abi3-py310").never_says("Building");
    project.tool("doctor").fails(1).says("abi3-py310");
}

#[test]
#[ignore = "needs network, pip, venv, python-dev"]
fn a_cmake_module_is_tagged_for_the_python_that_it_was_compiled_for() {
    let project = Project::pinned();
    // The distribution's Python, whose headers are in two places on Debian.
    project.copy_fixture("python/cmake").edit("matrix.toml", "=1\"", "=1\", \"-DPython_EXECUTABLE=/usr/bin/python3\"");
    project.tool("release").ok().says("1 passed");
    project.sh("ls dist/packages").ok().says("adder_cpu-1.0.0-cp310-abi3-");
    let width = |requirement: &str| {
        let site = Site::install(&index(&project), &[requirement]);
        site.python().args(["-c", "import adder; print(adder.width())"]).ok().stdout
    };
    assert_eq!([width("adder"), width("adder[all]")], ["1\n", "2\n"]);
    project.edit("CMakeLists.txt", "USE_SABI 3.10 ", "");
    project.tool("build --variant cpu").fails(1).says("is not built for Python's stable ABI").says("USE_SABI");
}

#[test]
#[ignore = "needs network"]
fn init_reads_maturins_settings_and_keeps_a_backend_out_of_the_cpu_variant() {
    let project = mixed();
    project.edit("pyproject.toml", "\"greet\"]", "\"greet\", \"cuda\"]").tool("init").ok().never_says("warning");
    let matrix: toml::Table = read(project.path("matrix.toml")).parse().unwrap();
    let wheel = "name = 'Demo.Kit'\nmodule = 'demo._core'\nsource = 'python'\ndefault = 'cpu'";
    assert_eq!(matrix["wheel"], toml::Value::Table(wheel.parse().unwrap()));
    assert_eq!(matrix["core"]["features"], toml::Value::from(vec!["pyo3/extension-module", "greet"]));
    project.tool("list").ok().says("gpu-cu");
}

#[test]
#[ignore = "needs network, pip, venv"]
fn a_ctypes_package_ships_in_the_loaders_wheel_and_each_of_its_tests_counts() {
    let project = ctypes_package("test-timeout = '5s'\n");
    project.tool("release").ok().says("3 passed");
    assert_eq!(project.json("dist/stage/linux-x86_64-cpu/evidence.json")["passed_on_shipped"], 3);
    let site = Site::install(&index(&project), &["adder"]);
    assert_eq!(site.python().args(["-c", "import adder; print(adder.add(2, 3))"]).ok().stdout, "5\n");
    assert_eq!(read(site.0.path().join("adder/table.csv")), "1,2\n");

    project.sh("cp -r dist/stage dist/kept").ok();
    project.append("wrapper/adder/__init__.py", "untested = True");
    project.tool("package --stages dist/kept").fails(1).says("has another Python package");

    project.write("tests/test_bad.py", fixture!("python/bad_tests.py.in"));
    let failures = "tests failed: tests/test_bad.py::test_a_fails, tests/test_bad.py::test_c_ends_the_process\n";
    project.tool("test").fails(1).says(failures).says("assert 1 + 1 == 3");
    project.tool("test --only tests/test_bad.py::test_b_passes").ok();
    project.tool("test --only tests/test_bad.py::test_c_ends_the_process").env("HANG", "1").fails(1).says("Timeout");
    project.write("tests/test_bad.py", "import not_installed\n").tool("test").fails(1).says("not_installed");
}

#[test]
#[ignore = "needs network, pip, venv"]
fn every_test_that_pytest_would_run_sees_only_what_the_wheel_has() {
    let project = ctypes_package("");
    project
        .write("wrapper/adder/test_inside.py", fixture!("python/test_inside.py.in"))
        .write("wrapper/adder/.hidden", "");
    project.write("integration/test_more.py", "def test_more():\n    pass\n");
    project.tool("test").env("PYTEST_ADDOPTS", "-k more").ok().says("6 passed");
    project.write("pytest.ini", "[pytest]\ntestpaths =\n  wrapper\n").tool("test").ok().says("4 passed");

    project.append("pyproject.toml", "[tool.maturin]\nexclude = ['table.csv']");
    project.tool("test").fails(1).says("tests failed: wrapper/adder/test_inside.py::test_has_its_data");
    project.edit("matrix.toml", "[wheel]", "[wheel]\ntests = []").tool("test").ok();
    project.append("wrapper/adder/__init__.py", "import undeclared").tool("test").fails(1).says("tests failed: import");
}

#[test]
fn a_package_that_cannot_ship_as_it_is_says_why() {
    let project = ctypes_package("test-command = ['true']\n");
    project.edit("pyproject.toml", "[\"version\"]", "[\"version\", \"dependencies\"]");
    project.tool("package").fails(2).says("`dependencies` is dynamic");
    project.write("pyproject.toml", "[project]\nname = 'adder'\n").write("wrapper/demo_native/__init__.py", "");
    project.tool("package").fails(1).says("`demo_native` has the name of the generated loader");
    project
        .edit("matrix.toml", "'wrapper'", "'wrapper/adder/none'")
        .tool("package")
        .fails(2)
        .says("no Python package in");
    project
        .c_matrix("[wheel]\nmodule = 'my-lib'")
        .tool("list")
        .fails(2)
        .says("not a valid name for an extension module");
}
