//! `runwarden status`: the fleet in a table.

use std::collections::BTreeMap;

use anyhow::Result;
use kube::runtime::watcher;
use serde_json::Value;

use super::item::{Item, State};
use super::live::Live;
use super::selection::Selection;
use super::session::{Scope, Session};
use super::words::{age, count};
use super::{Format, print_json};
use crate::cli::terminal::{self, DIM, PLAIN, RED, Table, paint, show, warn};
use crate::cli::{output_is_closed, print};
use crate::lifecycle::Reason;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Keep it up to date. In a pipe, print a line for each change
    #[arg(short, long)]
    watch: bool,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    scope: Scope,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let session = self.scope.clone().connect().await?;
        let found = session.select(&self.selection).await?;
        if !self.watch {
            return self.once(&session, &self.shown(found.items.iter()));
        }
        let live = if self.selection.names.is_empty() {
            let labels = self.selection.selector.as_deref().unwrap_or_default();
            let config = watcher::Config::default().labels(labels);
            Live::new(&session, &found.items, found.kinds, &config)
        } else {
            Live::of(&session, &found.items)
        };
        if terminal::is_screen() && !self.format.is_json() {
            self.redraw(&session, live).await
        } else {
            self.stream(&session, live).await
        }
    }

    /// What needs a person comes first.
    fn shown<'a>(&self, items: impl Iterator<Item = &'a Item>) -> Vec<&'a Item> {
        let mut items: Vec<_> = items.filter(|item| self.selection.admits(item)).collect();
        items.sort_by_key(|item| (item.state(), &item.namespace, &item.name, item.kind));
        items
    }

    fn once(&self, session: &Session, items: &[&Item]) -> Result<()> {
        if self.format.is_json() {
            return items.iter().try_for_each(|it| print_json(&it.to_json()));
        }
        if items.is_empty() {
            eprintln!("{}", tally(session, items));
            return Ok(());
        }
        show(table(session, items))?;
        if terminal::window().is_some() {
            show(format_args!("\n{}\n", tally(session, items)))?;
            if let Some(stuck) = items.first().filter(|it| it.state() == State::Stalled) {
                let explain = session.command("explain", stuck, "");
                show(format_args!("{} {explain}\n", paint(DIM, "Start with:")))?;
            }
        }
        Ok(())
    }

    async fn redraw(&self, session: &Session, mut live: Live) -> Result<()> {
        let mut drawn = String::new();
        loop {
            let (width, height) = terminal::window().unwrap_or((80, 24));
            let items = self.shown(live.items());
            let mut lines = table(session, &items).lines(Some(width));
            lines.truncate(height.saturating_sub(3).max(2));
            let hidden = items.len() + 1 - lines.len();
            lines.push(match &live.trouble {
                Some(trouble) => paint(RED, trouble).to_string(),
                None if hidden > 0 => paint(DIM, format!("and {hidden} more")).to_string(),
                None => String::new(),
            });
            lines.push(tally(session, &items));
            let frame = terminal::frame(&lines);
            if frame != drawn {
                print(&frame)?;
                drawn = frame;
            }
            live.beat().await?;
        }
    }

    async fn stream(&self, session: &Session, mut live: Live) -> Result<()> {
        let mut printed: BTreeMap<String, (Item, Value)> = BTreeMap::new();
        let (mut heading, mut trouble) = (true, None);
        while !output_is_closed() {
            let items = self.shown(live.items());
            let mut table = table(session, &items);
            // The index of each new line of the table, and what JSON says in its place.
            let mut news = Vec::new();
            let mut before = std::mem::take(&mut printed);
            for (item, line) in items.iter().zip(1..) {
                let json = item.to_json();
                if before.remove(&item.uid).is_none_or(|(_, was)| was != json) {
                    news.push((line, json.clone()));
                }
                printed.insert(item.uid.clone(), ((*item).clone(), json));
            }
            // One that no longer passes the filter gets a last line, which says why.
            for ((uid, (was, mut json)), line) in before.into_iter().zip(items.len() + 1..) {
                match live.get(&uid) {
                    Some(item) => {
                        table.row(row(session, item));
                        json = item.to_json();
                    }
                    None => {
                        table.row(names(session, &was).chain([paint(DIM, "Gone")]));
                        json["status"] = "Gone".into();
                    }
                }
                news.push((line, json));
            }

            let lines = table.lines(None);
            if !self.format.is_json() && std::mem::take(&mut heading) {
                show(format_args!("{}\n", lines[0]))?;
            }
            for (line, json) in news {
                match self.format.is_json() {
                    true => print_json(&json)?,
                    false => show(format_args!("{}\n", lines[line]))?,
                }
            }
            live.beat().await?;
            if live.trouble != std::mem::replace(&mut trouble, live.trouble.clone()) {
                trouble.iter().for_each(warn);
            }
        }
        Ok(())
    }
}

fn table(session: &Session, items: &[&Item]) -> Table {
    let headings = [
        "NAME",
        "STATUS",
        "FOR",
        "REASON",
        "RUN",
        "RESOURCES",
        "MESSAGE",
    ];
    let namespace = session.namespace.is_none().then_some("NAMESPACE");
    let mut table = Table::new(namespace.into_iter().chain(headings));
    items.iter().for_each(|item| table.row(row(session, item)));
    table
}

fn names(session: &Session, item: &Item) -> impl Iterator<Item = terminal::Styled> + use<> {
    let namespace = (session.namespace.is_none()).then(|| paint(PLAIN, &item.namespace));
    namespace.into_iter().chain([paint(PLAIN, item)])
}

fn row(session: &Session, item: &Item) -> Vec<terminal::Styled> {
    let or_dash = |text: Option<String>| text.map_or(paint(DIM, "-"), |text| paint(PLAIN, text));
    let run = (item.head().map(|run| (run.operation, run.phase)))
        .or_else(|| (item.status.run.as_ref()).map(|run| (&*run.operation, &*run.phase)))
        .map(|(operation, phase)| format!("{operation}:{}", phase.replace("-confirmation", "")));
    let mut state = item.state().to_string();
    state.extend(item.deleting_since.map(|_| ",Deleting"));
    state.extend(item.is_drifted().then_some(",Drifted"));
    let message = (item.reason() != Some(Reason::Settled)).then(|| item.account());
    let cells = [
        paint(item.state().style(), state),
        or_dash(item.since().map(age)),
        or_dash(item.condition().map(|it| it.reason.clone())),
        or_dash(run),
        or_dash(item.status.resources.map(|count| count.to_string())),
        paint(PLAIN, message.unwrap_or_default()),
    ];
    names(session, item).chain(cells).collect()
}

/// `5 objects: 1 stalled, 4 ready`.
fn tally(session: &Session, items: &[&Item]) -> String {
    if items.is_empty() {
        return format!("No Workspace or Stack {} matches.", session.place());
    }
    let groups = items.chunk_by(|a, b| a.state() == b.state()).map(|group| {
        let state = group[0].state();
        let text = format!("{} {state}", group.len()).to_lowercase();
        paint(state.style(), text).to_string()
    });
    let groups = groups.collect::<Vec<_>>().join(", ");
    format!("{}: {groups}", count(items.len(), "object"))
}
