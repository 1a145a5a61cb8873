//! Damaged YAML.

use serde_json::Value;

use super::{text, yaml};
use crate::fuzz::{fuzz, named};

const SEEDS: &[&str] = &[
    "a: &s {b: [1, 0400, yes, ~]}\nc: {<<: *s}\nd: |\n  é\n---\n- \"\\u00e9\" # why\n",
    "```yaml\na:\u{a0}1\n\tb: 2\n```\n",
];

#[test]
fn yaml_is_refused_by_name_or_reads_the_same_in_utf_16() {
    fuzz(SEEDS, |bytes| {
        named(yaml::manifests::<Value>("file", bytes));
        let read = yaml::documents::<Value>("file", bytes);
        let marked = format!("\u{feff}{}", text(bytes).ok()?);
        let wide = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(yaml::documents("file", wide), read);
        named(read).map(drop)
    });
}
