//! `report`, as a page and as Markdown.

use serde_json::Value;

use super::aging;
use crate::support::{Project, Run, read};

#[test]
fn the_report_is_one_page_with_states_sizes_and_gpus() {
    let project = aging(Project::bare());
    project
        .edit("matrix.toml", "name =", "description = '<script>a | b</script>'\nname =")
        .tool("package --variant cpu,cu101")
        .ok();
    let values: Value = project.tool("report --json --as-of 2026-01-01").ok().json();
    assert_eq!(values["grid"]["rows"][1]["cells"][1][0]["state"], "built");
    let page = read(project.path("dist/report.html"));
    assert!(page.contains("&lt;script&gt;a | b"), "{page}");
    assert!(!page.contains("<script"), "{page}");
    assert!(!page.contains("http"), "{page}");
    assert!(page.contains("class=\"bar due\""), "{page}");
    let tables = project.tool("report --markdown --as-of 2026-01-01").ok();
    let tables = tables
        .says("| No CUDA | `cpu`: tested (archive ")
        .says("| CUDA 10.1 | due | built | 2019-02-01 |  | it is not in the newest major version |");
    tables
        .says("| Kepler | 3.0, 3.5, 3.7 | `gpu-cu101` from 418.39 | no GPU variant |")
        .says("| Turing | 7.5 | `gpu-cu129` from 525.60.13 | `gpu-cu101` from 418.39 |")
        .says("| Blackwell | 10.0 | `gpu-cu129` from 570.86.10 | no GPU variant |");
    let impossible = "driver 525.60.13 does not support GPU 12.0, which needs 570.86.10 or newer";
    project.tool("select --driver 525.60.13 --gpu 12.0").ok().says(impossible);
    project.tool("select --driver 570.86.10 --gpu 12.0").ok().never_says("does not support");
}
