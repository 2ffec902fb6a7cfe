//! Dead guards, judged by the real preprocessor.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::support::{Project, Run, Seeded, fill, fixture};

fn three_toolkits() -> Project {
    Project::unbuilt(fixture!("guards/matrix.toml"))
}

/// Each guard that `support` reports, as `FILE:LINE VALUE DEAD-LINES`.
fn found(project: &Project, dir: &str) -> Vec<String> {
    let guards = project.tool(&format!("support --json --guards {dir}")).ok().json()["guards"].clone();
    guards
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}:{} {} {}", it["file"].as_str().unwrap(), it["line"], it["value"], it["dead"]))
        .collect()
}

#[test]
fn each_condition_has_the_value_that_all_variants_give_it() {
    let conditions = [
        ("cu", "CUDA_VERSION >= 10010", Some(true)),
        ("cu", "CUDA_VERSION > 10010", None),
        ("c", "CUDART_VERSION < 10000", Some(false)),
        ("c", "CUDNN_VERSION >= 7605", Some(true)),
        ("c", "CUDNN_VERSION >= 9000 && CUDNN_VERSION < 90000", Some(false)),
        ("c", "CUDNN_MAJOR == 7 && CUDNN_MINOR < 6", Some(false)),
        ("c", "CUDNN_MAJOR == 9 && CUDA_VERSION < 12000", Some(false)),
        ("c", "CUDA_VERSION > -1u", Some(false)),
        ("c", "OTHER && CUDA_VERSION < 9000", Some(false)),
        ("c", "OTHER(1, (2)) || CUDA_VERSION < 9000", None),
        ("c", "defined(CUDA_VERSION) && CUDA_VERSION < 9000", Some(false)),
        ("c", "defined CUDA_VERSION && CUDA_VERSION >= 9000", None),
        ("cu", "__CUDACC_VER_MAJOR__ >= 10", Some(true)),
        ("h", "__CUDACC_VER_MAJOR__ >= 10", None),
        ("cu", "__CUDA_ARCH__ >= 600", None),
        ("cu", "defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700", Some(false)),
        ("cu", "!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800", None),
        ("c", "0", None),
        ("c", "CUDA_VERSION / 0", None),
        ("c", "CUDA_VERSION < 9000 ||", None),
    ];
    let project = three_toolkits();
    let mut expected = Vec::new();
    for (index, (extension, condition, value)) in conditions.iter().enumerate() {
        let file = format!("src/{index:02}.{extension}");
        project.write(&file, fill(fixture!("guards/branches.c.in"), &[("condition", condition)]));
        if let Some(value) = value {
            let dead_lines = if *value { "[3,4]" } else { "[2,2]" };
            expected.push(format!("{file}:1 {value} {dead_lines}"));
        }
    }
    assert_eq!(found(&project, "src"), expected);
}

#[test]
fn comments_strings_continued_lines_nesting_and_redefinitions_are_followed() {
    let source = fixture!("guards/tricky.cu");
    let project = three_toolkits();
    project
        .write("src/a.cu", source.replace('\n', "\r\n"))
        .write("src/deep/shim.h", b"// caf\xe9\n#include <inner.h>")
        .write("src/inner.h", "#undef CUDA_VERSION");
    project.write("src/deep.c", format!("#if CUDA_VERSION < {}1", "(".repeat(100_000)));
    assert_eq!(
        found(&project, "src"),
        ["src/a.cu:7 false [10,10]", "src/a.cu:11 true [16,16]", "src/a.cu:13 true null"]
    );
    project
        .tool("prune")
        .ok()
        .says("src/a.cu:7: `#if CUDA_VERSION < 9000` is always false, so its branch is dead (line 10)");
}

/// A random condition. With `unknowns` it may use macros whose values the tool cannot know.
fn condition(random: &mut Seeded, depth: u64, unknowns: bool) -> String {
    let pick = |random: &mut Seeded, items: &[&str]| items[random.below(items.len() as u64) as usize].to_owned();
    let versions: [(&str, &[&str]); 7] = [
        ("CUDA_VERSION", &["9000", "10010", "11080", "13000", "0x2af8", "-1", "-1u"]),
        ("CUDART_VERSION / 1000", &["9", "010", "12", "14L"]),
        ("__CUDACC_VER_MAJOR__", &["9", "10", "13"]),
        ("__CUDA_ARCH__", &["0", "600", "800", "900"]),
        ("CUDNN_MAJOR * 100 + CUDNN_MINOR", &["700", "706", "1000"]),
        ("CUDNN_VERSION", &["7000", "8907", "9000", "100000"]),
        ("(CUDNN_MAJOR << 4 | CUDNN_MINOR % 8) - 120U", &["0", "40", "~0"]),
    ];
    let part = |random: &mut Seeded| condition(random, depth - 1, unknowns);
    match random.below(if depth == 0 { 4 } else { 9 }) {
        0 if unknowns => {
            pick(random, &["OTHER", "defined(OTHER)", "OTHER > 1", "defined CUDA_VERSION", "defined(__CUDA_ARCH__)"])
        }
        0..4 => {
            let (name, numbers) = versions[random.below(7) as usize];
            format!("{name} {} {}", pick(random, &["<", "<=", ">", ">=", "==", "!="]), pick(random, numbers))
        }
        4 => format!("!({})", part(random)),
        5 => format!("({} ? {} : {})", part(random), part(random), part(random)),
        _ => format!(
            "{} {}{} {}",
            part(random),
            pick(random, &["&&", "||"]),
            pick(random, &["", " \\\n", " /* #else\n */"]),
            part(random)
        ),
    }
}

/// Each branch holds a word that names its own line.
fn group(random: &mut Seeded, depth: u64, unknowns: bool, text: &mut String) {
    let mut names = vec!["if"];
    names.extend(vec!["elif"; random.below(3) as usize]);
    names.push("else");
    for name in names {
        let condition = if name == "else" { String::new() } else { condition(random, 2, unknowns) };
        writeln!(text, "#{name} {condition}").unwrap();
        writeln!(text, "line_{}", text.lines().count() + 1).unwrap();
        if depth > 0 && random.below(3) == 0 {
            group(random, depth - 1, unknowns, text);
        }
    }
    text.push_str("#endif\n");
}

#[test]
fn no_live_line_is_called_dead_and_with_known_macros_no_dead_line_is_missed() {
    let project = three_toolkits();
    // CUDA, cuDNN, and the architectures that `sm` allows.
    let variants: [(u32, u32, [u32; 3], &[u32]); 3] =
        [(10, 1, [7, 6, 7605], &[700]), (11, 8, [8, 9, 8907], &[700, 800]), (12, 9, [9, 10, 91002], &[700, 800])];
    for (seed, unknowns) in [(1, true), (2, false)] {
        let mut random = Seeded(seed);
        let mut text = String::new();
        for _ in 0..150 {
            group(&mut random, 2, unknowns, &mut text);
        }
        project.write("src/random.cu", &text);
        let mut live = BTreeSet::new();
        for (major, minor, [cudnn, cudnn_minor, cudnn_version], archs) in variants {
            let version = major * 1000 + minor * 10;
            let known = format!(
                "-DCUDA_VERSION={version} -DCUDART_VERSION={version} -D__CUDACC_VER_MAJOR__={major} -DCUDNN_MAJOR={cudnn} -DCUDNN_MINOR={cudnn_minor} -DCUDNN_VERSION={cudnn_version}"
            );
            for arch in archs.iter().map(|arch| format!("-D__CUDA_ARCH__={arch}")).chain([String::new()]) {
                for other in ["", "-DOTHER=0", "-DOTHER=1", "-DOTHER=2u"] {
                    let kept =
                        project.sh(&format!("cc -E -P -w -x c {known} {arch} {other} src/random.cu")).ok().stdout;
                    live.extend(kept.split_whitespace().map(|word| word[5..].parse::<u64>().unwrap()));
                }
            }
        }
        let guards = project.tool("support --json --guards src").ok().json()["guards"].clone();
        let ranges: Vec<_> = guards
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| Some(it["dead"][0].as_u64()?..=it["dead"][1].as_u64()?))
            .collect();
        let words = text.lines().filter_map(|line| line.strip_prefix("line_")?.parse::<u64>().ok());
        let (called_dead, called_live): (BTreeSet<u64>, BTreeSet<u64>) =
            words.partition(|line| ranges.iter().any(|range| range.contains(line)));
        assert!(called_dead.len() > 100, "seed {seed}: {:?}", called_dead.intersection(&live));
        assert!(called_dead.is_disjoint(&live), "seed {seed}: {:?}", called_dead.intersection(&live));
        assert!(unknowns || called_live == live, "seed {seed}: {:?}", called_live.difference(&live));
    }
}
