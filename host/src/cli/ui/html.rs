//! A request's parameters, and the pieces of HTML that several pages have.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use maud::{Markup, html};
use runwarden_sdk::Severity;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use crate::lifecycle::Findings;
use crate::lifecycle::errors::strip_escapes;
use crate::view::{Object, State};

/// The parameters of a query or a form. An empty one counts as absent.
#[derive(Clone, Default)]
pub struct Params(pub BTreeMap<String, String>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0
            .get(key)
            .map(String::as_str)
            .filter(|it| !it.is_empty())
    }

    pub fn need(&self, key: &str) -> Result<&str> {
        self.get(key).with_context(|| format!("`{key}` is missing"))
    }

    /// A parameter that is one of an enum's words.
    pub fn word<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        Ok(T::deserialize(StrDeserializer::<Error>::new(
            self.need(key)?,
        ))?)
    }

    /// A link to the same page with one parameter changed. Any change leads to the first page.
    pub fn with(&self, key: &str, value: &str) -> String {
        let kept = self.0.iter().filter(|(it, _)| *it != key && *it != "page");
        query(
            kept.map(|(key, value)| (&**key, &**value))
                .chain([(key, value)]),
        )
    }

    /// Whether each word of the search is in the text.
    pub fn finds(&self, text: impl FnOnce() -> String) -> bool {
        self.get("q").is_none_or(|search| {
            let text = text().to_lowercase();
            (search.to_lowercase().split_whitespace()).all(|word| text.contains(word))
        })
    }

    /// The items of the wanted page, and the links to its neighbours.
    pub fn page<'a, T>(&self, all: &'a [T], size: usize) -> (&'a [T], Markup) {
        let last = all.len().div_ceil(size).max(1);
        let page = self.get("page").and_then(|it| it.parse().ok());
        let page = page.unwrap_or(1).clamp(1, last);
        let (start, end) = ((page - 1) * size, all.len().min(page * size));
        let link = |to: usize, text| {
            html! {
                a.button data-stay href=[(1..=last).contains(&to).then(|| self.with("page", &to.to_string()))] { (text) }
            }
        };
        let links = html! {
            @if last > 1 {
                nav.pager aria-label="Pages" {
                    span { (start + 1) "–" (end) " of " (all.len()) }
                    (link(page - 1, "Previous")) (link(page + 1, "Next"))
                }
            }
        };
        (&all[start..end], links)
    }

    /// A search box that keeps the other parameters.
    pub fn search(&self, hint: &str) -> Markup {
        html! {
            form.search role="search" {
                input type="search" name="q" value=[self.get("q")] placeholder=(hint) aria-label=(hint)
                    aria-keyshortcuts="/" autocomplete="off" spellcheck="false";
                kbd aria-hidden="true" { "/" }
            }
        }
    }
}

/// A query string, without the parameters that are empty.
pub fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    format!(
        "?{}",
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish()
    )
}

/// The path of an object's page.
pub fn path(object: &Object) -> String {
    format!("/objects/{}/{object}", object.namespace)
}

/// The path of an object's plan or log.
pub fn path_of_run(object: &Object, tab: &str, run: &str) -> String {
    format!("{}/{tab}{}", path(object), query([("run", run)]))
}

/// The class that colours an object.
pub fn tone(object: &Object) -> &'static str {
    match object.state() {
        State::Stalled => "bad",
        State::Reconciling if object.needs_a_person() => "warn",
        State::Reconciling => "busy",
        State::Unknown => "plain",
        State::Ready => "good",
    }
}

pub fn badge(tone: &str, text: impl std::fmt::Display) -> Markup {
    html! { span class={ "badge " (tone) } { (text.to_string()) } }
}

pub fn status(object: &Object) -> Markup {
    html! {
        (badge(tone(object), object.state()))
        @if object.deleting_since.is_some() { (badge("plain", "Deleting")) }
        @if object.is_drifted() { (badge("warn", "Drifted")) }
    }
}

/// Text in which backticks mark code, as in the operator's messages.
pub fn prose(text: &str) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

pub fn command(text: &str) -> Markup {
    html! { div.command { pre { (text) } button type="button" data-copy { "Copy" } } }
}

pub fn card(title: &str, content: &Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

pub fn table<'a>(headings: impl IntoIterator<Item = &'a str>, rows: &Markup) -> Markup {
    html! {
        div.table {
            table {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { (rows) }
            }
        }
    }
}

pub fn empty(title: &str, advice: &str) -> Markup {
    html! { div.empty { h2 { (title) } p { (prose(advice)) } } }
}

pub fn failure(error: &anyhow::Error) -> Markup {
    let why = &strip_escapes(&format!("{error:#}"));
    html! { div.empty.failure role="alert" { h2 { "That did not work" } p { (prose(why)) } } }
}

/// Pairs of a title and its lines. A title without lines is left out.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Vec<String>)>) -> Markup {
    html! {
        dl.facts {
            @for (title, lines) in facts.into_iter().filter(|(_, lines)| !lines.is_empty()) {
                dt { (title) }
                dd { @for line in lines { div { (prose(&line)) } } }
            }
        }
    }
}

/// At most `limit` findings. `link` leads from an address to its change.
pub fn findings(findings: &Findings, limit: usize, link: impl Fn(&str) -> String) -> Markup {
    let hidden = findings.list.len().saturating_sub(limit) as u64;
    html! {
        ul.findings {
            @for it in findings.list.iter().take(limit) {
                @let tone = match it.finding.severity {
                    Severity::Error if !it.shadow => "bad",
                    Severity::Warning if !it.shadow => "warn",
                    _ => "plain",
                };
                li {
                    (badge(tone, it.finding.severity))
                    div {
                        @if let Some(address) = &it.finding.address { a.mono href=(link(address)) { (address) } " " }
                        (it.finding.message) " " span.dim { "(" (it.source()) ")" }
                    }
                }
            }
            @if let more @ 1.. = findings.omitted.saturating_add(hidden) { li.dim { "and " (more) " more" } }
        }
    }
}

/// A dialog's form. It names the object's UID, so that it never acts on a later namesake.
pub fn confirmation(
    object: &Object,
    action: &str,
    question: &str,
    content: &Markup,
    button: (&str, &str),
) -> Markup {
    html! {
        form method="post" action={ (path(object)) "/" (action) } {
            h2 #question { (question) }
            input type="hidden" name="uid" value=(object.uid);
            (content)
            div.result {}
            footer {
                button type="button" data-close autofocus { "Go back" }
                button class=(button.0) { (button.1) }
            }
        }
    }
}

/// Fails unless a [`confirmation`] was about this very object.
pub fn check_confirmed(object: &Object, params: &Params) -> Result<()> {
    let is_same = params.need("uid")? == object.uid;
    anyhow::ensure!(
        is_same,
        "{object} has been replaced meanwhile, so nothing was done"
    );
    Ok(())
}
