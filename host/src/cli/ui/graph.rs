//! The fleet's dependencies as a picture.

use maud::{Markup, html};

use super::app::App;
use super::fleet::searchable;
use super::html::{self, Params};
use crate::view::graph::{Graph, Node, graphs};
use crate::view::text::count;

/// How many groups a page has.
const PAGE: usize = 20;
/// A box's size, and the distance from its corner to the next one's.
const BOX: (usize, usize) = (200, 48);
const STEP: (usize, usize) = (270, 62);
const MARGIN: usize = 4;
const LONGEST_NAME: usize = 21;

pub fn page(app: &App, params: &Params) -> Markup {
    let fleet = app.fleet();
    let mut objects = Vec::from_iter(fleet.iter().map(|it| &**it));
    // The picture must not move when a status changes.
    objects.sort_by_key(|it| (&it.namespace, &it.name));
    let is_found = |node: &Node| params.finds(|| node.object.map_or(node.name.clone(), searchable));
    let mut all = graphs(&objects);
    all.retain(|graph| graph.nodes.iter().any(is_found));
    let (shown, pager) = params.page(&all, PAGE);
    html! {
        header.head {
            div { h1 { "Dependencies" } p.dim { "Each object depends on those to its left." } }
            (params.search("Search names, labels, messages"))
        }
        @if all.is_empty() {
            (html::empty(
                if params.get("q").is_some() { "No connected object matches" } else { "No object depends on another" },
                "A Stack is drawn here if it has `dependsOn` or takes another's output, and a Workspace if it has `runTriggers`.",
            ))
        }
        @for graph in shown {
            @let namespace = graph.nodes.iter().find_map(|it| Some(it.object?.namespace.as_str()));
            @let title = format!("{} in {}", count(graph.nodes.len(), "object"), namespace.unwrap_or_default());
            (html::card(&title, &picture(graph, &is_found)))
        }
        (pager)
    }
}

fn picture(graph: &Graph, is_found: &impl Fn(&Node) -> bool) -> Markup {
    let corners = Vec::from_iter(
        graph
            .nodes
            .iter()
            .map(|it| (MARGIN + it.column * STEP.0, MARGIN + it.row * STEP.1)),
    );
    let width = corners.iter().map(|it| it.0).max().unwrap_or(0) + BOX.0 + MARGIN;
    let height = corners.iter().map(|it| it.1).max().unwrap_or(0) + BOX.1 + MARGIN;
    html! {
        div.picture {
            svg width=(width) height=(height) {
                @for &(from, to) in &graph.edges { path.edge d=(arrow(corners[from], corners[to])) {} }
                @for (node, (x, y)) in graph.nodes.iter().zip(&corners) {
                    @let tone = node.object.map_or("missing", html::tone);
                    @let status = node.object.map(|it| it.condition().map_or("Unknown", |it| &it.reason));
                    a class={ "node " (tone) (if is_found(node) { "" } else { " faded" }) }
                        href=[node.object.map(html::path)] transform={ "translate(" (x) " " (y) ")" } {
                        title { (node.name) }
                        rect width=(BOX.0) height=(BOX.1) rx="8" {}
                        circle cx="16" cy="24" r="5" {}
                        text x="30" y="21" { (shorten(&node.name)) }
                        text.dim x="30" y="37" { (status.unwrap_or("Not found here")) }
                    }
                }
            }
        }
    }
}

/// A curve from the right side of one box to the left side of another, with a head.
fn arrow(from: (usize, usize), to: (usize, usize)) -> String {
    let (x1, y1, x2, y2) = (from.0 + BOX.0, from.1 + BOX.1 / 2, to.0, to.1 + BOX.1 / 2);
    let (out, into) = (x1 + 40, x2.saturating_sub(40));
    format!("M{x1} {y1}C{out} {y1} {into} {y2} {x2} {y2}m-7 -4l7 4l-7 4")
}

fn shorten(name: &str) -> String {
    match name.chars().count() > LONGEST_NAME {
        true => format!("{name:.0$}…", LONGEST_NAME - 1),
        false => name.to_owned(),
    }
}
