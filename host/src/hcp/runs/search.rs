//! Finds the run that an intent has led to.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::observed::Observed;
use crate::cluster;
use crate::hcp::client::Error;
use crate::hcp::resources::Run;
use crate::lifecycle::Intent;

/// The nonce that was last searched for, and when.
#[derive(Default)]
pub struct Cache(Option<(String, Instant)>);

/// The time between searches for an intent's run, before its deadline. It is usually the current run.
const SEARCH_GAP: Duration = Duration::from_secs(20);
/// How far the server's clock may be from ours.
const CLOCK_SKEW: Duration = Duration::from_secs(5);
/// How far back a search goes from the intent. It allows for a clock that is badly wrong.
const MARGIN: Duration = Duration::from_secs(3600);
const MOST_PAGES: u32 = 5;
const NONCE_OPENS: &str = "[runwarden:";

/// The message for an intent's run. It carries the intent's nonce.
pub fn message(intent: &Intent) -> String {
    let Intent { want, nonce, .. } = intent;
    format!(
        "Triggered by Runwarden ({}) {NONCE_OPENS}{nonce}]",
        want.trigger
    )
}

/// The nonce in a run's message.
pub fn nonce(run: &Run) -> Option<&str> {
    Some(run.message.split_once(NONCE_OPENS)?.1.split_once(']')?.0)
}

/// Looks for the intent's run. Returns true if that run is now in `observed`, with the intent's
/// nonce, or does not exist. The runs with the ids in `known` are not it.
///
/// It reads the plain list, because the server's text search may lag behind a new run.
pub async fn search(
    cache: &mut Cache,
    observed: &mut Observed,
    intent: &Intent,
    known: &[&String],
) -> Result<bool, Error> {
    let made = deadline(intent) - observed.periods.request_deadline;
    let answers = |run: &Run| answers(run, intent, made, known);
    if !observed.runs.iter().any(answers) {
        let recently = (cache.0.as_ref())
            .is_some_and(|(nonce, at)| *nonce == intent.nonce && at.elapsed() < SEARCH_GAP);
        if recently && cluster::now() <= intent.deadline {
            return Ok(false);
        }
        let mut request = observed.listing();
        if intent.want.plan_only {
            request = request.query("filter[operation]", "plan_only");
        }
        for number in 1..=MOST_PAGES {
            let page = Run::fetch_page(&observed.session.client, request.clone().page(number));
            let (runs, has_more) = match page.await {
                Err(error) if error.is_transient() => return Ok(false),
                page => page?,
            };
            let is_old = runs.iter().any(|run| run.created_at < Some(made - MARGIN));
            observed.add(runs.into_iter().filter(answers));
            if is_old || !has_more || observed.runs.iter().any(answers) {
                break;
            }
        }
        cache.0 = Some((intent.nonce.clone(), Instant::now()));
    }
    let found = observed.runs.iter_mut().filter(|run| answers(run));
    if let Some(run) = found.min_by_key(|run| run.order()) {
        run.message = message(intent);
    }
    Ok(true)
}

/// The time by which the intent's request has arrived, if it ever does.
pub fn deadline(intent: &Intent) -> Timestamp {
    let second = i64::try_from(intent.deadline.unix()).ok();
    (second.and_then(|second| Timestamp::from_second(second).ok())).unwrap_or_default()
}

/// Some servers do not keep a run's message. If the reply is lost too, the run is known only by
/// being exactly what was asked for, at that time. HCP gives every run a message.
fn answers(run: &Run, intent: &Intent, made: Timestamp, known: &[&String]) -> bool {
    if let Some(id) = &intent.run {
        return run.id == *id;
    }
    let is_alike = (run.operation, run.plan_only) == (intent.want.operation, intent.want.plan_only)
        && run.by_api
        && !run.auto_apply
        && run.targets.is_empty()
        && !known.contains(&&run.id);
    let in_time = |at| (made - CLOCK_SKEW..=deadline(intent) + CLOCK_SKEW).contains(&at);
    nonce(run) == Some(&intent.nonce)
        || run.message.is_empty() && is_alike && run.created_at.is_some_and(in_time)
}
