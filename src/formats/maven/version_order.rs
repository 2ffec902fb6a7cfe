//! The order of Maven versions, as far as it decides which one is the newest.

use std::cmp::Ordering;

/// Where the end of a version sorts among the words: after `snapshot`, before `sp`.
const END: u64 = 5;
const WORDS: [&[&str]; 7] = [
    &["alpha", "a"],
    &["beta", "b"],
    &["milestone", "m"],
    &["rc", "cr"],
    &["snapshot"],
    &["ga", "final", "release"],
    &["sp"],
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    FileDigest(u64),
    Word(String),
    Number(u64),
}

fn items(version: &str) -> Vec<Item> {
    let (lower, mut items) = (version.to_lowercase(), Vec::new());
    for run in lower
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit() && a.is_ascii_alphabetic() == b.is_ascii_alphabetic())
    {
        let run = String::from_utf8_lossy(run);
        if let Ok(number) = run.parse() {
            items.push(Item::Number(number));
        } else if run.starts_with(char::is_alphabetic) {
            // 1.0-rc is 1-rc.
            drop_zeros(&mut items);
            items.push(
                WORDS
                    .iter()
                    .position(|words| words.contains(&&*run))
                    .map_or(Item::Word(run.to_string()), |rank| Item::FileDigest(rank as u64)),
            );
        }
    }
    drop_zeros(&mut items);
    items
}

fn drop_zeros(items: &mut Vec<Item>) {
    while items.last() == Some(&Item::Number(0)) {
        items.pop();
    }
}

pub fn compare(a: &str, b: &str) -> Ordering {
    let (a, b) = (items(a), items(b));
    let against_end =
        |item: &Item| item.cmp(if matches!(item, Item::Number(_)) { &Item::Number(0) } else { &Item::FileDigest(END) });
    let at = |index: usize| match (a.get(index), b.get(index)) {
        (Some(a), Some(b)) => a.cmp(b),
        (Some(a), None) => against_end(a),
        (None, b) => b.map_or(Ordering::Equal, |b| against_end(b).reverse()),
    };
    (0..a.len().max(b.len())).map(at).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

pub fn is_prerelease(version: &str) -> bool {
    items(version).iter().any(|item| *item < Item::FileDigest(END))
}

#[cfg(test)]
mod tests {
    use super::compare;

    #[test]
    fn versions_sort_as_maven_sorts_them() {
        let sorted = [
            "0.9",
            "1.0.0-alpha-alpha.dev.3",
            "1.0.0-alpha.1",
            "1.0-beta2",
            "1.0.0-rc.2",
            "1.0.0-rc.10",
            "1.0.0-SNAPSHOT",
            "1.0.0",
            "1.0-sp1",
            "1.0-cuda12",
            "1.0.1",
            "1.9.0",
            "1.10.0",
        ];
        for (index, older) in sorted.iter().enumerate() {
            for newer in &sorted[index + 1..] {
                assert!(compare(older, newer).is_lt() && compare(newer, older).is_gt(), "{older} < {newer}");
            }
        }
        assert!(compare("1", "1.0.0-final").is_eq());
    }
}
