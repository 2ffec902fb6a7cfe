//! The rule that picks a variant, in three languages.

use crate::support::clients::{Site, file_url, java};
use crate::support::{Project, Run, read, repository, strings};

fn project(project: Project) -> Project {
    let matrix = read(repository("matrix.toml"));
    let axes = &matrix[matrix.find("[matrix]").unwrap()..matrix.find("[maven]").unwrap()];
    let changes =
        "[variants.backend.mkl]\ncpu-features = ['avx2']\n[variants.cuda.'12.9']\narchs = [50, 60, 70, 75, 80, 90]";
    project.write(
        "matrix.toml",
        format!("{}{axes}{changes}\n[maven]\npackage = 'dev.tensorcore.tensor_core'", crate::support::C_CORE),
    );
    project.write("matrix.lock", read(repository("matrix.lock")));
    project
}

/// For each host, the variants that fit and the reasons against the others. Each must be what the file says.
fn by_select(project: &Project) -> Vec<String> {
    let answer = |line: &str| {
        let cells: Vec<&str> = line.split_whitespace().collect();
        let mut select = project.tool(&format!(
            "select --json --platform {} --glibc {} --cpu-features {} --driver {}",
            cells[0], cells[1], cells[2], cells[3]
        ));
        select.args(["--gpu", cells[4]].iter().filter(|_| cells[4] != "none"));
        select.envs((cells[5] != "*").then(|| ("CUDA_VISIBLE_DEVICES", if cells[5] == "-" { "" } else { cells[5] })));
        let chosen = select.ran().exits((cells[6] == "none").into()).json();
        assert_eq!(chosen["variant"].as_str().unwrap_or("none"), cells[6], "{line}");
        let reasons = strings(&chosen["rejected"], "name").into_iter().zip(strings(&chosen["rejected"], "reason"));
        let reasons: Vec<String> = reasons.map(|(name, reason)| format!("{name} {reason}")).collect();
        assert!(cells.len() == 7 || reasons.contains(&cells[7..].join(" ")), "{line}\n{reasons:#?}");
        let fitting = chosen["fitting"].as_array().unwrap().iter().map(|name| name.as_str().unwrap().to_owned());
        fitting.chain(reasons).collect::<Vec<_>>().join("|")
    };
    read(repository("tests/data/hosts.txt")).lines().filter(|line| line.starts_with("linux")).map(answer).collect()
}

#[test]
fn select_gives_each_host_of_the_file_its_variant() {
    assert!(by_select(&project(Project::bare())).len() >= 40);
}

#[test]
#[ignore = "needs network, pip, jdk"]
fn the_loaders_give_the_same_answers_and_reasons() {
    let (project, hosts) = (project(Project::pinned()), repository("tests/data/hosts.txt"));
    let expected = by_select(&project);
    project.tool("release --variant cpu").ok();
    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["demo-native"]);
    assert_eq!(
        site.python().arg(repository("tests/data/choose.py")).arg(&hosts).ok().stdout.lines().collect::<Vec<_>>(),
        expected
    );

    let loader = project.artifact("jar", "");
    std::process::Command::new("javac")
        .arg("-cp")
        .arg(&loader)
        .arg("-d")
        .arg(&project.dir)
        .arg(repository("tests/data/Choose.java"))
        .ok();
    let by_java =
        java(&project.dir, &[loader, project.dir.clone()]).arg("dev.tensorcore.tensor_core.Choose").arg(&hosts).ok();
    assert_eq!(by_java.stdout.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn the_repositorys_matrix_serves_old_and_new_hosts() {
    let project = Project::bare();
    let select =
        |host: &str| project.tool(&format!("select --glibc 2.28 {host} --matrix")).arg(repository("matrix.toml")).ok();
    let hosts = [
        ("418.39", "7.5", "gpu-cu101-mkl"),
        ("396.26", "7.0", "gpu-cu92-mkl"),
        ("580.65.06", "9.0", "gpu-cu130"),
        ("580.65.06", "6.1", "gpu-cu129"),
        ("384.81", "7.0", "mkl"),
    ];
    for (driver, gpu, variant) in hosts {
        assert_eq!(select(&format!("--driver {driver} --gpu {gpu}")).stdout.lines().next(), Some(variant));
    }
    select("--driver 580.65.06 --gpu 9.0")
        .says("pip install 'tensor-core-native[gpu-cu130]==1.5.0'")
        .says("<classifier>linux-x86_64-gpu-cu130</classifier>")
        .says("runtimeOnly(\"dev.tensorcore:tensor-core-native:1.5.0:linux-x86_64-gpu-cu130\")")
        .says("% \"1.5.0\" classifier \"linux-x86_64-gpu-cu130\"")
        .says("[dev.tensorcore/tensor-core-native \"1.5.0\" :classifier \"linux-x86_64-gpu-cu130\"]")
        .says("docker run --rm --gpus all tensor-core-runtime:1.5.0-gpu-cu130")
        .says("platform[\"variant\"] = \"gpu_cu130\"");
}

#[test]
fn select_sees_a_gpu_with_a_driver_and_no_toolkit() {
    let project = project(Project::bare());
    let chosen = |variable: &str, value: &std::ffi::OsStr, visible: Option<&str>| {
        let mut select = project.tool("select --json --glibc 2.28 --cpu-features sse2");
        select.env(variable, value).envs(visible.map(|it| ("CUDA_VISIBLE_DEVICES", it))).ok().json()["variant"].clone()
    };
    let driver = project.driver("580.65.06", &[90, 61]);
    assert_eq!(chosen("LD_LIBRARY_PATH", driver.as_os_str(), None), "gpu-cu129");
    assert_eq!(chosen("LD_LIBRARY_PATH", driver.as_os_str(), Some("GPU-0a")), "gpu-cu130");
    assert_eq!(chosen("PATH", project.nvidia_smi("echo '418.39, 7.5, GPU-1'").as_ref(), None), "gpu-cu101");
}
