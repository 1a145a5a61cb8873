//! `runwarden status`: lists objects in a table.

use std::collections::BTreeMap;

use anyhow::Result;
use kube::runtime::watcher;
use serde_json::Value;

use super::render::style;
use super::selection::Selection;
use super::session::{Kinds, Scope, Session};
use super::watch::Watch;
use crate::cli::format::{Format, print_json};
use crate::cli::terminal::{self, DIM, PLAIN, RED, Table, paint, print, show, warn};
use crate::lifecycle::Reason;
use crate::view::text::{age, count};
use crate::view::{Object, State};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Keep the table up to date. In a pipe, print a line for each change
    #[arg(short, long)]
    watch: bool,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    scope: Scope,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let session = self.scope.connect(Kinds::All).await?;
        let found = session.select(&self.selection).await?;
        if !self.watch {
            return self.once(&session, &self.shown(found.objects.iter()));
        }
        let watch = if self.selection.names.is_empty() {
            let labels = self.selection.selector.as_deref().unwrap_or_default();
            let config = watcher::Config::default().labels(labels);
            Watch::new(&session, &found.objects, found.kinds, &config)
        } else {
            Watch::of(&session, &found.objects)
        };
        if terminal::is_screen() && !self.format.is_json() {
            self.redraw(&session, watch).await
        } else {
            self.stream(&session, watch).await
        }
    }

    /// The objects that pass the filters, the most urgent first.
    fn shown<'a>(&self, objects: impl Iterator<Item = &'a Object>) -> Vec<&'a Object> {
        let mut objects = Vec::from_iter(objects.filter(|it| self.selection.admits(it)));
        objects.sort_by_key(|it| (it.state(), &it.namespace, &it.name, it.kind.policy_kind));
        objects
    }

    fn once(&self, session: &Session, objects: &[&Object]) -> Result<()> {
        if self.format.is_json() {
            return objects.iter().try_for_each(|it| print_json(&it.summary()));
        }
        if objects.is_empty() {
            eprintln!("{}", tally(session, objects));
            return Ok(());
        }
        show(table(session, objects))?;
        if terminal::window().is_some() {
            show(format_args!("\n{}\n", tally(session, objects)))?;
            if let Some(stuck) = objects.first().filter(|it| it.state() == State::Stalled) {
                let explain = session.command(stuck, &format!("explain {stuck}"));
                show(format_args!("{} {explain}\n", paint(DIM, "Start with:")))?;
            }
        }
        Ok(())
    }

    async fn redraw(&self, session: &Session, mut watch: Watch) -> Result<()> {
        let mut drawn = String::new();
        loop {
            let (width, height) = terminal::window().unwrap_or((80, 24));
            let objects = self.shown(watch.objects());
            let mut lines = table(session, &objects).lines(Some(width));
            lines.truncate(height.saturating_sub(3).max(2));
            let hidden = objects.len() + 1 - lines.len();
            lines.push(match &watch.error {
                Some(error) => paint(RED, error).to_string(),
                None if hidden > 0 => paint(DIM, format!("and {hidden} more")).to_string(),
                None => String::new(),
            });
            lines.push(tally(session, &objects));
            let frame = terminal::frame(&lines);
            if frame != drawn {
                print(&frame)?;
                drawn = frame;
            }
            watch.update().await?;
        }
    }

    async fn stream(&self, session: &Session, mut watch: Watch) -> Result<()> {
        let mut printed: BTreeMap<String, (Object, Value)> = BTreeMap::new();
        let (mut heading, mut error) = (true, None);
        while !terminal::output_is_closed() {
            let objects = self.shown(watch.objects());
            let mut table = table(session, &objects);
            // For each change: the index of its line in the table, and its JSON.
            let mut news = Vec::new();
            let mut before = std::mem::take(&mut printed);
            for (object, line) in objects.iter().zip(1..) {
                let json = object.summary();
                if before
                    .remove(&object.uid)
                    .is_none_or(|(_, was)| was != json)
                {
                    news.push((line, json.clone()));
                }
                printed.insert(object.uid.clone(), ((*object).clone(), json));
            }
            // An object that is gone or no longer passes the filters gets one last line.
            for ((uid, (was, mut json)), line) in before.into_iter().zip(objects.len() + 1..) {
                match watch.get(&uid) {
                    Some(object) => {
                        table.row(row(session, object));
                        json = object.summary();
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
            watch.update().await?;
            if watch.error != std::mem::replace(&mut error, watch.error.clone()) {
                error.iter().for_each(warn);
            }
        }
        Ok(())
    }
}

fn table(session: &Session, objects: &[&Object]) -> Table {
    let headings = "NAME STATUS FOR REASON RUN RESOURCES MESSAGE".split(' ');
    let namespace = session.namespace.is_none().then_some("NAMESPACE");
    let mut table = Table::new(namespace.into_iter().chain(headings));
    objects
        .iter()
        .for_each(|object| table.row(row(session, object)));
    table
}

fn names(session: &Session, object: &Object) -> impl Iterator<Item = terminal::Styled> + use<> {
    let namespace = (session.namespace.is_none()).then(|| paint(PLAIN, &object.namespace));
    namespace.into_iter().chain([paint(PLAIN, object)])
}

fn row(session: &Session, object: &Object) -> Vec<terminal::Styled> {
    let or_dash = |text: Option<String>| text.map_or(paint(DIM, "-"), |text| paint(PLAIN, text));
    let mut state = object.state().to_string();
    state.extend(object.deleting_since.map(|_| ",Deleting"));
    state.extend(object.is_drifted().then_some(",Drifted"));
    let message = (object.reason() != Some(Reason::Settled)).then(|| object.short_message());
    let cells = [
        paint(style(object.state()), state),
        or_dash(object.since().map(age)),
        or_dash(object.condition().map(|it| it.reason.clone())),
        or_dash(object.run_in_brief()),
        or_dash(object.status.resources.map(|count| count.to_string())),
        paint(PLAIN, message.unwrap_or_default()),
    ];
    names(session, object).chain(cells).collect()
}

/// A line such as `5 objects: 1 stalled, 4 ready`.
fn tally(session: &Session, objects: &[&Object]) -> String {
    if objects.is_empty() {
        return session.nothing_matches();
    }
    let groups = objects
        .chunk_by(|a, b| a.state() == b.state())
        .map(|group| {
            let state = group[0].state();
            let text = format!("{} {state}", group.len()).to_lowercase();
            paint(style(state), text).to_string()
        });
    let groups = groups.collect::<Vec<_>>().join(", ");
    format!("{}: {groups}", count(objects.len(), "object"))
}
