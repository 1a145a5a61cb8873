//! Damaged states and histories.

use serde_json::Value;

use super::file::{Facts, differences, facts, with_serial};
use super::{History, MAX_CHUNKS, MAX_PACKED, Packed, Retention, gzip, unpack};
use crate::fuzz::fuzz;
use crate::size::Size;

const STATE: &str = r#"{"lineage":"a","serial":3,"outputs":{"o":{"value":1}},"resources":[
{"module":"module.m","mode":"managed","type":"t","name":"n","instances":[{"index_key":"k","deposed":"1"}]},
{"mode":"data","instances":[{}]}]}"#;

const HISTORY: &str = r#"{"format":1,"versions":[{"number":1,"id":"0123456789","chunks":["a"],"bytes":9,
"time":"2027-01-31T09:30:00Z","lineage":"a","serial":3,"resources":1,"origin":"apply","run":"r"}],
"lock":{"ID":"b","Who":"me@pod"},"draft":{"job":"j","ids":["aaaaaaaaaa","bbbbbbbbbb"],"chunks":2},
"replaced":1,"moved":{"stack":"a/b"}}"#;

#[test]
fn a_state_reads_as_empty_only_if_it_lists_no_resource_and_a_new_serial_changes_nothing_else() {
    let empty = r#"{"lineage":"a","serial":3,"resources":[{"mode":"managed","instances":[]}]}"#;
    fuzz(&[STATE, empty], |bytes| {
        let read = facts(bytes).ok()?;
        let whole: Value = serde_json::from_slice(bytes).ok()?;
        // serde also reads a struct's fields from a list, which no engine writes.
        whole.as_object()?;
        if read.resources? == 0 {
            let listed = whole["resources"].as_array().expect("it lists resources");
            let is_empty = |it: &Value| it["instances"].as_array().is_some_and(Vec::is_empty);
            assert!(listed.iter().all(|it| is_empty(it) || it["mode"] == "data"));
        }
        let (next, serial) = (with_serial(bytes.to_vec(), 12345), 12345);
        assert_eq!(facts(&next[..]), Ok(Facts { serial, ..read }));
        assert_eq!(differences(Some(bytes), &next)?, []);
        Some(())
    });
}

#[test]
fn a_damaged_version_never_reads_as_another_state() {
    fuzz(&[gzip(STATE.as_bytes())], |bytes| {
        let packed = Packed::from_gzip(bytes.to_vec(), MAX_PACKED).ok()?;
        assert_eq!(unpack(bytes).unwrap(), STATE.as_bytes());
        assert_eq!(Ok(packed.facts), facts(STATE.as_bytes()));
        Some(())
    });
}

#[test]
fn a_history_reads_back_the_same_and_names_only_its_own_chunks() {
    fuzz(&[HISTORY], |bytes| {
        let mut history = History::parse("secret", bytes).ok()?;
        let written = serde_json::to_vec(&history).unwrap();
        assert_eq!(
            History::parse("secret", &written).ok(),
            Some(history.clone())
        );
        let drafts = history.draft.iter().flat_map(|draft| &draft.ids);
        let mut ids = history.versions.iter().map(|it| &it.id).chain(drafts);
        assert!(ids.all(|id| id.len() == 10 && !id.contains(['-', '/'])));
        assert!(history.draft.iter().all(|it| it.chunks <= MAX_CHUNKS));

        let current = history.current().cloned();
        let (versions, size) = (0, Size(0));
        history.prune(Retention { versions, size });
        assert_eq!(history.current(), current.as_ref());
        assert!(history.number().checked_add(1).is_some());
        Some(())
    });
}
