//! Which symbols a library exports, and whose licences it ships.

use super::{PLAIN, bare_crate};
use crate::support::{Project, Run, read};

fn function(name: &str) -> String {
    format!("#[unsafe(no_mangle)] pub extern \"C\" fn {name}() -> i64 {{ 1 }}\n")
}

/// A crate with `demo_own`, whose dependency has `demo_passed_on` and `stray`, and whose C code has two more.
fn with_everything() -> Project {
    let project = bare_crate(&format!("pub use helper::demo_passed_on;\n{}", function("demo_own")));
    project.with_dependency("helper", &(function("demo_passed_on") + &function("stray")));
    project.write("part.c", "int demo_in_c(void) { return 1; } int size = 1;").with_script(".", "c part.c; pack part");
    project
}

#[test]
fn the_default_is_the_crates_own_and_what_the_headers_declare_whatever_the_profile() {
    let header = "#include <stdio.h>\n#define API(name) long demo_##name\nAPI(passed_on)(int size, int stray);
        #ifdef WITH_C\nint demo_in_c(void);\n#endif\nint demo_missing(void); int puts(const char *);";
    for lto in ["false", "'thin'", "'fat'"] {
        let project = with_everything();
        project.append("Cargo.toml", &format!("[profile.release]\nlto = {lto}"));
        project.tool("build").ok().says("cpu does not export demo_passed_on, stray");
        assert_eq!(project.exports(), "demo_own");

        project.write("api.h", header).matrix(format!("{PLAIN}headers = ['api.h']"));
        project.tool("build").ok().says("the headers declare demo_missing, which no library exports");
        assert_eq!(project.exports(), "demo_in_c demo_own demo_passed_on");
    }
}

#[test]
fn thousands_of_exports_link_even_where_the_path_has_a_comma() {
    // Together the names are longer than the 128 KiB that Linux allows for one argument or variable.
    let names: Vec<String> = (0..3000).map(|number| format!("demo_{number:060}")).collect();
    let project = bare_crate(&function("demo_own"));
    let definitions = names.iter().enumerate().map(|(number, name)| format!("int {name}(void) {{ return {number}; }}"));
    project.write("part.c", definitions.collect::<Vec<_>>().join("\n")).with_script(".", "c part.c; pack part");
    project.matrix(format!("{PLAIN}exports = {names:?}"));
    let last = &names[2999];
    let program = format!("#include <stdio.h>\nint {last}(void); int main(void) {{ printf(\"%d\", {last}()); }}");
    for target_dir in ["plain", "with,comma"] {
        project.tool("build").env("CARGO_TARGET_DIR", project.dir.with_file_name(target_dir)).ok();
        assert_eq!(project.exports(), names.join(" "));
        assert_eq!(project.answer(&program), "2999");
    }
}

#[test]
fn headers_that_do_not_compile_together_still_count() {
    let project = with_everything();
    project.write("a.h", "#error include b.h\n").write("b.h", "#include <absent.h>\nint demo_in_c(void);");
    project.matrix(format!("{PLAIN}headers = ['a.h', 'b.h']")).tool("build").ok();
    assert_eq!(project.exports(), "demo_in_c demo_own");
}

#[test]
fn a_crate_that_only_re_exports_exports_what_cargo_does() {
    let project = with_everything();
    project.write("src/lib.rs", "pub use helper::*;").tool("build").ok();
    assert_eq!(project.exports(), "demo_passed_on stray");
    project.write("src/lib.rs", "").tool("build").fails(1).says("exports nothing");
}

#[test]
fn a_crates_own_symbol_is_exported_however_odd_its_name() {
    let named = function("dotted").replace("no_mangle", "export_name = \"a.b$c\"");
    let project = bare_crate(&(function("_Random") + &function("__rust_mine") + &named));
    for exports in ["", "exports = ['*']"] {
        project.matrix(format!("{PLAIN}{exports}")).tool("build").ok();
        let mut names: Vec<String> = project.exports().split(' ').map(str::to_owned).collect();
        names.sort();
        assert_eq!(names, ["_Random", "__rust_mine", "a.b$c"]);
    }
}

#[test]
#[ignore = "needs g++"]
fn a_cxx_api_that_is_not_exported_is_named_with_its_globs() {
    let project = bare_crate(&function("demo_own"));
    project.write("api.hpp", "namespace demo { int one(); struct two { int get() const; }; }");
    project.write(
        "api.cc",
        "#include \"api.hpp\"\nint demo::one() { return 1; } int demo::two::get() const { return 2; }",
    );
    project.with_script(".", "cxx api.cc; pack api").matrix(format!("{PLAIN}headers = ['api.hpp']"));
    let globs = "[\"_ZN4demo*\", \"_ZNK4demo*\"]";
    project.tool("build").ok().says(globs);
    project.matrix(format!("{PLAIN}headers = ['api.hpp']\nexports = {globs}")).tool("build").ok().never_says("warning");
    assert_eq!(project.exports(), "_ZN4demo3oneEv _ZNK4demo3two3getEv");
}

const TWO_BACKENDS: &str = "[matrix]\nbackend = ['cpu', 'more']\n[variants.backend.more]\nfeatures = ['cuda']\n";

#[test]
fn variants_differ_in_their_exports_only_as_the_matrix_says() {
    let gated = |condition: &str, name: &str| format!("#[cfg({condition})]\n{}", function(name));
    let source = function("demo_own") + &gated("feature = \"cuda\"", "demo_more") + "#[test] fn t() {}\n";
    let project = bare_crate(&source);
    let cure = "extra-exports = [\"demo_more\"]";
    project.matrix(format!("{PLAIN}{TWO_BACKENDS}"));
    project.tool("build").fails(1).says(&format!("`{cure}` in [variants.backend.more]"));
    project.matrix(format!("{PLAIN}exports = ['demo_own']\n{TWO_BACKENDS}{cure}")).tool("abi update").ok();
    project.tool("package").ok();
    project.tool("package --stages dist/stage --out gathered").ok();
    assert_eq!(project.exports(), "demo_own");

    project.matrix(format!("{PLAIN}{TWO_BACKENDS}extra-exports = ['*']"));
    project.write("src/lib.rs", source.clone() + &gated("not(feature = \"cuda\")", "demo_less"));
    project.tool("build").fails(1).says("exports demo_less");
    project.write("src/lib.rs", function("demo_own")).tool("abi check").fails(1).says("demo_more is removed");
    project.tool("package").fails(1).says("demo_more is removed").says("the variant more failed");
}

#[test]
fn the_licences_of_a_repositorys_crates_are_found_as_cargo_finds_them() {
    let project = bare_crate(&format!("use named as _;\nuse plain as _;\n{}", function("demo_own")));
    let workspace =
        "[workspace]\nmembers = ['crates/*']\n[workspace.package]\nlicense = 'Zlib'\nlicense-file = 'legal/t'";
    project.write("../other/Cargo.toml", workspace).write("../other/legal/t", "named");
    project.write("../other/LICENSE", "at the root");
    for (name, key) in [("named", "license-file"), ("plain", "license")] {
        let manifest =
            format!("[package]\nname = '{name}'\nversion = '2.0.0'\nedition = '2024'\n{key}.workspace = true");
        project.write(&format!("../other/crates/{name}/Cargo.toml"), manifest);
        project.write(&format!("../other/crates/{name}/src/lib.rs"), "");
        let url = crate::support::clients::file_url(&project.dir.with_file_name("other"));
        project.append("Cargo.toml", &format!("[dependencies.{name}]\ngit = '{url}'"));
    }
    project.sh(&format!("cd ../other\n{}", crate::support::fixture!("demo/commit.sh"))).ok();
    let rustup = std::env::var_os("RUSTUP_HOME").map(|home| ("RUSTUP_HOME", home));
    project.tool("build").envs(rustup).env("CARGO_HOME", project.dir.with_file_name("cargo")).ok();

    assert_eq!(read(project.stage("cpu").join("licenses/named-2.0.0/t")), "named");
    assert_eq!(read(project.stage("cpu").join("licenses/plain-2.0.0/LICENSE")), "at the root");
    assert!(read(project.stage("cpu").join("stage.json")).contains("\"Zlib\""));
}

#[test]
#[ignore = "needs network"]
fn full_the_header_that_cbindgen_writes_ships_from_init() {
    let project = Project::pinned();
    project.copy_fixture("linking/cbindgen").tool("init").ok();
    for dir in ["CARGO_MANIFEST_DIR", "OUT_DIR"] {
        project.tool("build").env("HEADER_BELOW", dir).ok().never_says("warning");
        assert_eq!(project.sh("cd dist/stage/*/include; find . -type f").ok().stdout, "./api/generated.h\n");
    }
}
