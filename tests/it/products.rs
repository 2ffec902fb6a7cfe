//! Cores with several libraries, plugins, programs and data files, and cores that are programs alone.

use crate::support::clients::{Site, clean, file_url, run_image};
use crate::support::stand_ins::{self, GPU_MATRIX};
use crate::support::{CRATE, Project, Run, fill, fixture, folder_destination, read, sha256, strings};

const CORE: &str = fixture!("products/core.toml");
const UNPACK: &str = "mkdir unpacked; tar -C unpacked --strip-components 1 -xf dist/packages/*-cpu.tar.gz";

fn suite(more: &str) -> Project {
    let project = Project::bare_in("a project");
    project.copy_fixture("products/suite").matrix(format!("{CORE}{more}"));
    project
}

fn install(project: &Project, requirement: &str) -> Site {
    Site::install(&file_url(&project.path("dist/repo/simple")), &[requirement])
}

/// Builds and runs `source` against the unpacked archive, through CMake's `find_package`.
pub fn consume(project: &Project, package: &str, targets: &str, source: &str) -> String {
    let source = project.path(source);
    let values: [(&str, &dyn std::fmt::Display); 3] =
        [("package", &package), ("targets", &targets), ("source", &source.display())];
    project.write("consumer/CMakeLists.txt", fill(fixture!("products/consumer.txt"), &values));
    let script = "cmake -S consumer -B consumer/build -DCMAKE_PREFIX_PATH=\"$PWD/unpacked\" >&2; \
        cmake --build consumer/build >&2; consumer/build/consumer";
    project.sh(&format!("{UNPACK}; rm -r dist/work dist/stage; {script}")).ok().stdout
}

#[test]
fn an_archive_has_every_product_stripped_and_its_programs_run_where_it_is_unpacked() {
    let project = suite("");
    project.tool("package").ok().says("1 passed").never_says("warning");
    project.sh(&format!("{UNPACK}; rm -r dist/work")).ok();
    let run = |name: &str| clean(project.path("unpacked/bin").join(name), &project.dir).ok().stdout;
    assert_eq!(
        [run("top-cli"), run("untop"), run("top-script")],
        ["top-cli cpu 41 42 0\n", "untop cpu 41 42 0\n", "script\n"]
    );
    assert_eq!(read(project.path("unpacked/share/top/words.txt")), "words\n");
    project
        .sh("readlink unpacked/lib/libbase.so unpacked/lib/libbase.so.0.3")
        .ok()
        .says("libbase.so.0\nlibbase.so.0\n");

    project.sh("tar -C unpacked --strip-components 1 -xf dist/packages/*-debug.tar.gz").ok();
    for binary in ["bin/top-cli", "lib/libtop.so.1", "lib/libbase.so.0", "lib/libplugin.so.2"] {
        let headers = project.sh(&format!("readelf -Sn unpacked/{binary}")).ok().never_says(".symtab").stdout;
        let id = headers.split("Build ID: ").nth(1).unwrap().lines().next().unwrap();
        project
            .sh(&format!("readelf -S unpacked/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]))
            .ok()
            .says(".debug_line");
    }
    let products = &project.json("dist/stage/linux-x86_64-cpu/stage.json")["products"];
    assert_eq!(strings(products, "kind"), ["library", "program", "program", "library", "plugin", "data"]);
}

#[test]
#[ignore = "needs pip"]
fn a_wheel_loads_its_own_siblings_and_its_commands_run_the_chosen_variants_programs() {
    let project = suite(fixture!("products/two-variants.toml"));
    project.tool("release").ok();
    let site = install(&project, "top-native[all]");
    project.sh("rm -r dist").ok();
    stand_ins::library(&project.path("decoy"), "libbase.so.0", "libbase.so.0", "int base(void) { return 0; }");
    let python = || {
        let mut python = site.python();
        python.args(["-c", fixture!("products/use_wheel.py")]);
        python
    };
    assert_eq!(python().env("LD_LIBRARY_PATH", project.path("decoy")).ok().stdout, "fast 41 42\nwords True\n");
    let mut preloaded = python();
    preloaded
        .env("LD_LIBRARY_PATH", project.path("decoy"))
        .env("LD_PRELOAD", "libbase.so.0")
        .ok()
        .says("in place of its own libbase.so.0");

    let command = |name: &str| {
        let mut command = clean(site.0.path().join("bin").join(name), &project.dir);
        command.env("PYTHONPATH", site.0.path()).env("LD_LIBRARY_PATH", project.path("decoy"));
        command
    };
    assert_eq!(command("top-cli").args(["a b", "c"]).fails(2).stdout, "top-cli fast 41 42 0\n");
    assert_eq!(command("untop").env("TOP_VARIANT", "cpu").ok().stdout, "untop cpu 41 42 0\n");
    assert_eq!(command("top-script").ok().stdout, "script\n");
    command("top-cli").env("TOP_VARIANT", "other").fails(126).says("has no variant other");
}

#[test]
fn a_loader_that_was_packaged_without_some_variants_may_lack_their_commands() {
    let destination = format!("{}formats = ['wheel']\n", folder_destination("share"));
    let project = suite(&format!("{}{destination}", fixture!("products/two-variants.toml")));
    project.tool("release --to share --variant fast --partial").ok().never_says("warning");
    project.tool("release --to share --variant cpu").ok().says("so it has no command for a program that only");
}

#[test]
fn each_product_is_audited_and_can_be_excluded() {
    let cases = [
        (
            "compile cli.c \"$out/lib/libtop.so\" -z execstack -o \"$out/bin/bad\"",
            "bin/bad asks for an executable stack",
        ),
        (
            "cc cli.c \"$out/lib/libtop.so\" -Wl,--allow-shlib-undefined -o \"$out/bin/bad\"",
            "-Wl,-rpath,'$ORIGIN/../lib'",
        ),
        (
            "compile -shared plugin.c -o \"$out/lib/bad.so\"",
            "bad.so uses base of libbase.so.0, and does not link to it",
        ),
        ("compile -shared base.c -Wl,-rpath,/usr/local/lib -o \"$out/lib/bad.so\"", "bad.so has a search path"),
    ];
    for (line, message) in cases {
        let project = suite("");
        project.append("build.sh", line).tool("build").fails(1).says(message).says("add it to `exclude`");
        project.matrix(format!("{CORE}exclude = ['*/bad*']\n")).tool("build").ok().never_says("warning");
        project.sh("find dist/stage").ok().never_says("bad");
    }
}

#[test]
fn the_abi_baseline_has_what_the_headers_declare_of_any_library() {
    let project = suite("");
    project
        .append("top.h", "int extra(void);")
        .append("base.c", "int extra(void) { return 1; }")
        .tool("abi update")
        .ok();
    project.edit("top.h", "int extra(void);", "").edit("base.c", "int extra(", "static int extra(");
    project.tool("abi check").fails(1).says("extra");
}

#[test]
fn licence_files_of_one_name_are_all_shipped() {
    let project = suite("license-files = ['LICENSES/**/*.txt', 'LICENSE']\n");
    project.write("LICENSES/MIT.txt", "ours").write("LICENSES/zlib/MIT.txt", "theirs").tool("package").ok();
    project
        .sh(&format!("{UNPACK}; cd unpacked/licenses; cat MIT.txt zlib/MIT.txt LICENSE"))
        .ok()
        .says("ourstheirsThe demo");
}

#[test]
fn a_search_path_into_the_prefix_is_removed_and_the_rest_stays() {
    let project = suite("");
    project.append("build.sh", "compile cli.c \"$out/lib/libtop.so\" -Wl,-rpath,\"$out/lib\" -o \"$out/bin/top-cli\"");
    project.tool("test").ok().says("1 passed");
    project.sh("readelf -d dist/stage/*/bin/top-cli").ok().says("[$ORIGIN:$ORIGIN/../lib]");
}

#[test]
fn what_is_installed_and_not_shipped_is_named() {
    let project = suite("");
    project.append("build.sh", "touch \"$out/NOTES\" \"$out/lib/libtop.la\"; ln -s gone \"$out/lib/broken\"");
    project.append("build.sh", "echo \"$out/share\" >\"$out/share/top/where.txt\"");
    let ran = project.tool("build").ok().says("installs NOTES, which is not shipped").says("installs lib/libtop.la,");
    ran.says("installs lib/broken,").says("share/top/where.txt names");
}

#[test]
fn a_library_under_another_name_is_offered_and_not_taken_for_a_private_one() {
    let project = suite("");
    project.edit("matrix.toml", "name = \"top\"", "name = \"other\"");
    project.tool("build").fails(1).says("loaders load: base, plugin, top").says("library = false");
}

#[test]
fn a_stage_that_lost_its_symlinks_and_permissions_gives_the_same_packages() {
    let project = suite("");
    project.tool("package").ok();
    let before = [project.artifact("archive", "cpu"), project.artifact("wheel", "cpu")].map(sha256);
    assert_eq!(project.json("dist/stage/linux-x86_64-cpu/stage.json")["schema"], 2);
    project
        .sh("mv dist/stage moved; rm -r dist; find moved -type l -delete; find moved -type f -exec chmod 644 {} +")
        .ok();
    project.tool("test --stage moved/linux-x86_64-cpu").ok().says("1 passed");
    project.tool("package --stages moved").ok();
    assert_eq!([project.artifact("archive", "cpu"), project.artifact("wheel", "cpu")].map(sha256), before);
}

#[test]
#[ignore = "needs cmake, pkg-config"]
fn a_commands_own_package_files_are_kept_beside_the_generated_targets() {
    let project = suite("");
    project.append("build.sh", fixture!("products/own-package-files.sh")).tool("package").ok().never_says("warning");
    assert_eq!(consume(&project, "top", "own top::top", "cli.c"), "consumer cpu 41 42 0\n");
    let pkg_config = "PKG_CONFIG_PATH=unpacked/lib/pkgconfig pkg-config";
    project.sh(&format!("{pkg_config} --list-all")).ok().says("its own");
    project.sh(&format!("cc cli.c $({pkg_config} --cflags --libs top) -o linked")).ok();
}

#[test]
#[ignore = "needs pip"]
fn a_crate_ships_its_workspaces_programs_with_each_variants_features_and_its_data() {
    let project = Project::bare();
    project.copy_fixture("products/workspace").matrix(fixture!("products/workspace.toml"));
    project.tool("release").ok().says("1 passed");
    project
        .sh("dist/stage/*-fast/bin/demo; dist/stage/*-fast/bin/cli; dist/stage/*-cpu/bin/cli")
        .ok()
        .says("own fast\nmember fast\nmember plain\n");
    project.sh("tar tf dist/packages/*-cpu.tar.gz").ok().says("share/demo/models/small.txt").never_says("/lib/");
    let site = install(&project, "demo-native[fast]");
    assert_eq!(site.python().args(["-m", "demo_native"]).ok().stdout, "fast\n");
    site.python().args(["-c", "import demo_native; demo_native.load()"]).fails(1).says("has programs, and no library");

    project.append("src/lib.rs", "#[unsafe(no_mangle)]\npub extern \"C\" fn demo_one() -> i32 { 1 }");
    project
        .edit("cli/src/main.rs", "member", "edited")
        .write("assets/models/small.txt", "#!/bin/sh\necho new\n")
        .sh("chmod +x assets/models/small.txt")
        .ok();
    project.tool("build").ok();
    let script = "cd dist/stage/*-cpu; bin/cli; share/demo/models/small.txt; nm -D lib/libdemo.so";
    project.sh(script).ok().says("edited plain\nnew\n").says("demo_one");
    project.edit("matrix.toml", "\"cli\"]", "\"cly\"]").tool("build").fails(2).says("did you mean `cli`?");
}

#[test]
#[ignore = "needs network, pip, jdk, pkg-config, podman, skopeo, umoci, runc"]
fn a_crate_that_is_one_program_releases_from_init_and_is_its_images_entry_point() {
    let project = Project::pinned().with_crate(&[]);
    project.edit("Cargo.toml", "[lib]\ndoctest = false", "").sh("rm src/lib.rs").ok();
    project.write("src/main.rs", "fn main() { println!(\"hello\"); }\n#[test]\nfn runs() { main(); }\n");
    project.matrix(CRATE).tool("build").fails(2).says("programs = [\"demo\"]");
    project.sh("rm matrix.toml").ok();
    project.tool("init").ok().never_says("warning");
    project.tool("release --verify").ok().says("archive jar wheel image").never_says("not checked");
    let image = format!("oci:{}:1.0.0-cpu", project.path("dist/repo/oci").display());
    assert_eq!(run_image(&image).exits(0).stdout, "hello\n");
    project.append("matrix.toml", "[image]\nentrypoint = 'deno'").tool("package").fails(2).says("did you mean `demo`?");
}

/// The SONAMEs that a GPU variant asks for, if its only function has this `body`.
fn needed_libraries(body: &str, core_keys: &str) -> Vec<String> {
    let project = Project::bare().with_toolkit();
    let declarations = "#include <dlfcn.h>\nint cublasGetProperty(int, int *), cudnnGetVersion(void);";
    project.write("demo.c", format!("{declarations}\nlong demo_use(char *name) {{ int part; return {body}; }}\n"));
    project.write("demo.h", "long demo_use(char *);").c_matrix(format!("{core_keys}\n{GPU_MATRIX}"));
    project.tool("build --variant gpu-cu101").ok();
    strings(&project.json("dist/stage/linux-x86_64-gpu-cu101/stage.json")["runtime"]["libraries"], "name")
}

#[test]
fn a_variant_asks_only_for_the_libraries_that_it_links_or_opens() {
    const CUBLAS: &str = "cublasGetProperty(0, &part)";
    assert_eq!(needed_libraries("1", ""), [""; 0]);
    assert_eq!(needed_libraries(CUBLAS, ""), ["libcublas.so.10"]);
    assert_eq!(needed_libraries("cudnnGetVersion()", ""), ["libcublasLt.so.10", "libcublas.so.10", "libcudnn.so.7"]);
    let with_cudart = ["libcudart.so.10.1", "libcublas.so.10"];
    assert_eq!(needed_libraries(&format!("{CUBLAS} + !dlopen(\"libcudart.so.10.1\", 1)"), ""), with_cudart);
    assert_eq!(needed_libraries(&format!("{CUBLAS} + !dlopen(name, 1)"), "opens = ['libcudart']"), with_cudart);
    assert_eq!(needed_libraries("!dlopen(name, 1)", "").len(), 4, "nothing shows how it reaches its SDK");
}
