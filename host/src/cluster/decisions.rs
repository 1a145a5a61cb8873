//! The record of an object's latest decisions: a ConfigMap in its namespace, with one JSON document
//! per key.

use std::collections::BTreeMap;
use std::io::Write;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::PostParams;
use runwarden_sdk::Plan;

use super::{Error, Handle, OWNER_UID, labels_for, same_uid};
use crate::api::{LastDecision, Managed, Runnable};
use crate::files::read_bounded;
use crate::lifecycle::{Decision, digest, errors, is_plan_only};
use crate::size::Size;

/// The label that marks a record. Its value is the version of the record's format.
pub const LABEL: &str = "runwarden.io/decisions";
pub(super) const FORMAT: &str = "1";

/// The oldest decisions are dropped when the record exceeds this count or `MAX_BYTES`.
const MAX_DECISIONS: usize = 40;
const MAX_BYTES: usize = 256 * 1024;
/// The share of those that reviews of plan-only runs may take, so that previews push out no history.
const MAX_PLAN_ONLY: (usize, usize) = (MAX_DECISIONS / 4, MAX_BYTES / 2);
/// A plan's list of changes is truncated to keep one decision below this size.
const MAX_DECISION_BYTES: usize = 64 * 1024;
/// The latest plan's whole summary is then kept beside the decisions, if it fits in this once gzipped.
const MAX_PACKED_PLAN: Size = Size::kib(320);
const MAX_PLAN: Size = Size::mib(32);

/// The name of the ConfigMap that holds an object's decisions.
pub fn name(kind: &str, object: &str) -> String {
    let kind = kind.to_lowercase();
    match object.get(..200).filter(|_| object.len() > 220) {
        Some(start) => format!("{start}{}-{kind}-decisions", &digest([object])[..12]),
        None => format!("{object}-{kind}-decisions"),
    }
}

/// The decisions in a record, oldest first, each with its key.
pub fn read(record: &ConfigMap) -> impl Iterator<Item = (&str, serde_json::Result<Decision>)> {
    let entries = record.data.iter().flatten();
    entries.map(|(key, json)| (key.as_str(), from_json(json)))
}

/// The whole summary of the plan with this digest, if the record has it beside a shortened one.
pub fn whole_plan(record: &ConfigMap, digest: &str) -> Option<Plan> {
    let packed = record.binary_data.iter().flat_map(BTreeMap::values);
    let json = packed.filter_map(|it| read_bounded(GzDecoder::new(&it.0[..]), MAX_PLAN).ok()?);
    let mut plans = json.filter_map(|json| serde_json::from_slice::<Plan>(&json).ok());
    plans.find(|plan| plan.digest == digest)
}

/// Whether an earlier process stored a decision in status, and ended before it wrote the record.
/// A decision that stands is recorded only when it changes, so it would stay missing.
pub async fn lacks_last<K: Runnable>(handle: &Handle<K>) -> bool {
    let recorded = &handle.cluster.recorded;
    if !handle.memory().has_standing_decisions() || recorded.lock().contains(&handle.key) {
        return false;
    }
    let (api, name) = (handle.api::<ConfigMap>(), name(K::KIND, &handle.key.name));
    let Ok(record) = api.get_opt(&name).await else {
        return false;
    };
    let record = record.filter(|record| belongs_to(record, handle.uid()));
    let entries = record.and_then(|record| record.data).unwrap_or_default();
    let mut decisions = entries.values().filter_map(|json| from_json(json).ok());
    let last = decisions.rfind(|it| !is_plan_only(&it.input));
    let is_whole = last.as_ref().map(LastDecision::from) == handle.status.as_ref().last_decision;
    if is_whole {
        recorded.lock().insert(handle.key.clone());
    }
    !is_whole
}

/// Adds decisions to the object's record.
pub async fn append<K: Managed>(handle: &Handle<K>, decisions: &[Decision]) -> Result<(), Error> {
    // Also if the write fails, or a record that cannot be written would be tried at every reconcile.
    handle.cluster.recorded.lock().insert(handle.key.clone());
    let (api, name) = (handle.api::<ConfigMap>(), name(K::KIND, &handle.key.name));
    let attempt = || Error::attempting(format!("record decisions in ConfigMap {name}"));
    let mut record = match api.get_opt(&name).await.map_err(attempt())? {
        Some(stored) if stored.labels().contains_key(LABEL) => stored,
        Some(_) => return Err(Error::Foreign(format!("ConfigMap {name}"))),
        None => ConfigMap::default(),
    };
    if !belongs_to(&record, handle.uid()) {
        (record.data, record.binary_data) = (None, None);
    }
    record.metadata.name = Some(name.clone());
    record.labels_mut().extend(labels_for(handle.uid()));
    record.labels_mut().insert(LABEL.into(), FORMAT.into());
    // During deletion the record has no owner. Otherwise a foreground deletion would remove it after
    // every write, when it is needed most.
    let owner = handle.object().owner_ref(&()).map(|owner| vec![owner]);
    record.metadata.owner_references = owner.filter(|_| !handle.is_deleting());
    push(record.data.get_or_insert_default(), decisions);
    for decision in decisions {
        keep_whole_plan(record.binary_data.get_or_insert_default(), decision);
    }

    let written = match record.metadata.resource_version {
        Some(_) => api.replace(&name, &PostParams::default(), &record).await,
        None => api.create(&PostParams::default(), &record).await,
    };
    written.map(drop).map_err(attempt())
}

/// The entries of the object's record, if it has one.
pub(super) async fn stored<K: Managed>(
    handle: &Handle<K>,
) -> Result<BTreeMap<String, String>, Error> {
    let record = super::get(&handle.api::<ConfigMap>(), &name(K::KIND, &handle.key.name)).await?;
    let record = record.filter(|record| belongs_to(record, handle.uid()));
    Ok(record.and_then(|record| record.data).unwrap_or_default())
}

/// Deletes the object's record.
pub async fn delete<K: Managed>(handle: &Handle<K>) -> Result<(), Error> {
    let (api, name) = (handle.api::<ConfigMap>(), name(K::KIND, &handle.key.name));
    let attempt = || Error::attempting(format!("delete ConfigMap {name}"));
    let stored = api.get_metadata_opt(&name).await.map_err(attempt())?;
    if let Some(record) = stored.filter(|record| belongs_to(record, handle.uid())) {
        let params = same_uid(&record);
        api.delete_opt(&name, &params).await.map_err(attempt())?;
    }
    Ok(())
}

pub(super) fn belongs_to(record: &impl ResourceExt, uid: &str) -> bool {
    let labels = record.labels();
    labels.contains_key(LABEL) && labels.get(OWNER_UID).is_some_and(|owner| owner == uid)
}

pub(super) fn push(data: &mut BTreeMap<String, String>, decisions: &[Decision]) {
    let numbers = data
        .keys()
        .filter_map(|key| key.strip_suffix(".json")?.parse::<u32>().ok());
    let last = u64::from(numbers.max().unwrap_or(0));
    for (number, decision) in (last + 1..).zip(decisions) {
        data.insert(format!("{number:08}.json"), to_json(decision.clone()));
    }
    if decisions.iter().any(|it| is_plan_only(&it.input)) {
        limit_plan_only(data);
    }
    while data.len() > MAX_DECISIONS
        || data.len() > 1 && data.values().map(String::len).sum::<usize>() > MAX_BYTES
    {
        data.pop_first();
    }
}

fn limit_plan_only(data: &mut BTreeMap<String, String>) {
    let is_one = |(_, json): &(_, &String)| from_json(json).is_ok_and(|it| is_plan_only(&it.input));
    let (mut bytes, mut surplus) = (0, Vec::new());
    for (newer, (key, json)) in data.iter().rev().filter(is_one).enumerate() {
        bytes += json.len();
        if newer >= MAX_PLAN_ONLY.0 || newer > 0 && bytes > MAX_PLAN_ONLY.1 {
            surplus.push(key.clone());
        }
    }
    data.retain(|key, _| !surplus.contains(key));
}

/// Someone who may only approve can read no Secret, and must still be able to see every change.
fn keep_whole_plan(binary_data: &mut BTreeMap<String, ByteString>, decision: &Decision) {
    let Some(plan) = &decision.input.plan else {
        return;
    };
    let key = match is_plan_only(&decision.input) {
        true => "plan-only.json.gz",
        false => "plan.json.gz",
    };
    binary_data.remove(key);
    if serde_json::to_vec(decision).is_ok_and(|json| json.len() > MAX_DECISION_BYTES) {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        let written = gzip.write_all(&serde_json::to_vec(plan).unwrap_or_default());
        let packed = written.and_then(|()| gzip.finish()).ok();
        let packed = packed.filter(|it| it.len() <= MAX_PACKED_PLAN.bytes());
        binary_data.extend(packed.map(|it| (key.to_owned(), ByteString(it))));
    }
}

fn from_json(json: &str) -> serde_json::Result<Decision> {
    let mut decision: Decision = serde_json::from_str(json)?;
    errors::add_diagnostics(&mut decision.input);
    Ok(decision)
}

fn to_json(mut decision: Decision) -> String {
    let whole = serde_json::to_string(&decision).unwrap_or_default();
    if whole.len() <= MAX_DECISION_BYTES {
        return whole;
    }
    errors::remove_diagnostics(&mut decision.input);
    loop {
        let json = serde_json::to_string(&decision).unwrap_or_default();
        match decision.input.plan.as_mut().filter(|plan| {
            json.len() > MAX_DECISION_BYTES && plan.changes.len() + plan.moves.len() > 0
        }) {
            Some(plan) => {
                plan.changes.truncate(plan.changes.len() / 2);
                plan.moves.truncate(plan.moves.len() / 2);
                plan.truncated = true;
            }
            None => {
                if json.len() <= MAX_DECISION_BYTES || !halve_findings(&mut decision) {
                    return json;
                }
            }
        }
    }
}

/// Drops the less severe half of each answer's findings. Returns whether there were any.
fn halve_findings(decision: &mut Decision) -> bool {
    let answers = decision.votes.iter_mut().map(|vote| &mut vote.answer);
    let mut dropped = 0;
    for answer in answers.chain([&mut decision.answer]) {
        let cut = answer.findings.drain(answer.findings.len() / 2..).count() as u64;
        answer.omitted_findings = answer.omitted_findings.saturating_add(cut);
        dropped += cut;
    }
    dropped > 0
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::testing::{Step, given, run};
    use runwarden_sdk::{Answer, Change, ChangeAction, ErrorClass, Input, Operation, Phase};

    use super::*;
    use crate::lifecycle::{Verdict, history_entry, summarize};

    fn decision(changes: usize) -> Decision {
        let mut input = Input::default();
        input.plan = Some(summarize(
            (0..changes)
                .map(|n| Change::new(ChangeAction::Create, format!("a.n{n}"), "a"))
                .collect(),
        ));
        Decision {
            input,
            votes: Vec::new(),
            policy: "p".into(),
            answer: Answer::default(),
            guard: Verdict::Allowed,
        }
    }

    #[test]
    fn previews_push_out_only_each_other() {
        for changes in [1, 10_000] {
            let (mut data, mut preview) = (BTreeMap::new(), decision(changes));
            let mut head = runwarden_sdk::Run::default();
            (head.plan_only, head.phase) = (true, Phase::Succeeded);
            (preview.input.step, preview.input.runs.head) = (Step::Review, Some(head));

            push(&mut data, &[decision(10_000)]);
            (0..MAX_DECISIONS).for_each(|_| push(&mut data, std::slice::from_ref(&preview)));

            assert!(data.contains_key("00000001.json") && data.contains_key("00000041.json"));
        }
    }

    #[test]
    fn the_oldest_decisions_are_dropped() {
        let mut data = BTreeMap::new();
        for _ in 0..MAX_DECISIONS + 5 {
            push(&mut data, &[decision(1)]);
        }
        assert_eq!(data.len(), MAX_DECISIONS);
        assert_eq!(data.keys().next().unwrap(), "00000006.json");
    }

    #[test]
    fn many_long_errors_fit_and_read_back_the_same() {
        let text = format!("Error: {}\n\n", "no ".repeat(150)).repeat(30);
        let failed = run(Operation::Apply, Phase::Failed).error(ErrorClass::Unknown, &text);
        let given = given(Step::Reattach).tracked(failed.clone());
        let mut whole = decision(0);
        let given = (1..20).fold(given, |given, _| given.newer(failed.clone()));
        whole.input = Input::clone(&given);
        let runs = &mut whole.input.runs;
        *runs.history = Vec::from_iter(runs.tracked.iter().map(history_entry));
        errors::remove_diagnostics(&mut whole.input);
        errors::add_diagnostics(&mut whole.input);

        let json = to_json(whole.clone());

        assert!(json.len() <= MAX_DECISION_BYTES, "{}", json.len());
        assert_eq!(from_json(&json).unwrap().input, whole.input);
    }

    #[test]
    fn large_plans_are_cut_to_fit_and_say_so() {
        let mut record = ConfigMap::default();
        push(
            record.data.get_or_insert_default(),
            &vec![decision(3000); 8],
        );
        assert!(
            record
                .data
                .iter()
                .flatten()
                .map(|(_, json)| json.len())
                .sum::<usize>()
                <= MAX_BYTES
        );
        let (key, last) = read(&record).last().unwrap();
        let plan = last.unwrap().input.plan.unwrap();
        assert_eq!(
            (key, plan.truncated, plan.counts.unwrap().create),
            ("00000008.json", true, 3000)
        );
    }
}
