//! A matrix that is damaged at random never crashes the tool.

use crate::support::real::matrix_without_core;
use crate::support::{C_CORE, Project, Run, Seeded, fixture, snapshot};

#[test]
fn a_matrix_that_is_damaged_at_random_is_read_or_refused() {
    let project = Project::bare();
    let mut random = Seeded(7);
    let more = fixture!("config/more-tables.toml");
    let clean = format!("{C_CORE}{}{more}", matrix_without_core());
    project.write("matrix.toml", &clean).tool("prune --now").ok();
    let words: Vec<&str> = clean.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let odd = [
        "",
        "é",
        "\u{0}",
        "{",
        "}",
        "*",
        "[",
        "''",
        "\"\"",
        "-1",
        "99999999999999999999",
        "4000000000",
        "1e999",
        ".",
        "\n",
        "gpu\"",
        "0",
    ];
    let mut read_count = 0;
    for _ in 0..300 {
        let mut damaged = words.clone();
        let [at, from] = [(); 2].map(|()| random.below(words.len() as u64) as usize);
        damaged[at] = if random.below(2) == 0 { words[from] } else { odd[random.below(odd.len() as u64) as usize] };
        let ran = project
            .write("matrix.toml", damaged.concat())
            .tool(["list", "prune --now", "report --markdown"][random.below(3) as usize])
            .ran();
        assert!(matches!(ran.code, Some(0 | 2)), "{}\n{}", damaged.concat(), ran.all());
        read_count += usize::from(ran.code == Some(0));
    }
    assert!(read_count > 20);
    assert!(snapshot(project.path("dist")).is_empty());
    project.write("matrix.toml", vec![b'#'; 5 << 20]).tool("list").fails(2).says("larger than the limit of 4.00 MiB");
    project
        .write("matrix.toml", format!("{C_CORE}name = 'again'"))
        .tool("list")
        .fails(2)
        .says("duplicate key")
        .says("matrix.toml:11:");
}
