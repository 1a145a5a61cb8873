//! The first page: every object, the most urgent first.

use maud::{Markup, html};

use super::app::App;
use super::html::{self, Params};
use crate::lifecycle::Reason;
use crate::view::text::{age, count};
use crate::view::{Object, State};

const PAGE: usize = 50;

/// A filter's word in the query, its title, its tone and its test.
type Filter = (
    &'static str,
    &'static str,
    &'static str,
    fn(&Object) -> bool,
);

const FILTERS: [Filter; 6] = [
    ("", "All", "plain", |_| true),
    ("approval", "Awaiting approval", "warn", |it| {
        it.reason() == Some(Reason::AwaitingApproval)
    }),
    ("stalled", "Stalled", "bad", |it| {
        it.state() == State::Stalled
    }),
    ("working", "At work", "busy", |it| {
        it.state() == State::Reconciling && !it.needs_a_person()
    }),
    ("drifted", "Drifted", "warn", Object::is_drifted),
    ("ready", "Ready", "good", |it| it.state() == State::Ready),
];

pub fn page(app: &App, params: &Params) -> Markup {
    let (all, place) = (app.fleet(), app.session.place());
    let found = Vec::from_iter(all.iter().filter(|it| params.finds(|| searchable(it))));
    let chosen = FILTERS.iter().find(|it| Some(it.0) == params.get("show"));
    let (chosen, .., passes) = chosen.unwrap_or(&FILTERS[0]);
    let passing = Vec::from_iter(found.iter().filter(|it| passes(it)));
    let (shown, pager) = params.page(&passing, PAGE);
    html! {
        header.head {
            div { h1 { "Fleet" } p.dim { (count(all.len(), "object")) " " (place) } }
            (params.search("Search names, labels, messages"))
        }
        nav.tiles aria-label="Filters" {
            @for (word, title, tone, passes) in FILTERS {
                @let number = found.iter().filter(|it| passes(it)).count();
                a class={ "tile " (if number > 0 { tone } else { "none" }) } data-stay
                    href=(params.with("show", word)) aria-current=[(word == *chosen).then_some("true")] {
                    strong { (number) } span { (title) }
                }
            }
        }
        @if all.is_empty() {
            (html::empty(
                &format!("There is nothing {place}"),
                "A Stack or Workspace shows here as soon as it is applied. `runwarden ui -A` looks in every namespace.",
            ))
        } @else if shown.is_empty() {
            (html::empty("No object matches", "Try fewer words, or another filter."))
        } @else {
            div.fleet {
                (html::table(["Object", "Status", "For", "Run", "Resources", "Why"], &html! { @for it in shown { (row(it)) } }))
            }
            (pager)
        }
    }
}

/// The text in which a search looks.
pub fn searchable(object: &Object) -> String {
    let labels = String::from_iter(object.labels.iter().map(|(key, it)| format!("{key}={it} ")));
    let reason = object.condition().map_or("", |it| &it.reason);
    let (namespace, state, message) = (&object.namespace, object.state(), object.short_message());
    format!(
        "{namespace}/{} {object} {state} {reason} {labels}{message}",
        object.name
    )
}

fn row(object: &Object) -> Markup {
    html! {
        tr id=(object.uid) {
            td {
                a.name href=(html::path(object)) { (object.name) }
                div.dim { (object.kind.name()) " in " (object.namespace) }
            }
            td { (html::status(object)) }
            td.dim { (object.since().map(age).unwrap_or_default()) }
            td.mono { (object.run_in_brief().unwrap_or_default()) }
            td { @if let Some(number) = object.status.resources { (number) } }
            td.why {
                @if object.reason() != Some(Reason::Settled) {
                    div.clamp {
                        @if let Some(it) = object.condition() { strong { (it.reason) } " " }
                        (html::prose(object.short_message()))
                    }
                }
            }
        }
    }
}
