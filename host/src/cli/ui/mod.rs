//! `runwarden ui`: a page that shows what the commands show, with the caller's own rights.
//!
//! The server renders HTML from [`crate::view`], and escapes all text as it does. The script only
//! fetches that HTML again, and sends forms.

mod actions;
mod app;
mod fleet;
mod graph;
mod guard;
mod html;
mod object;
mod plan;
mod policies;
mod routes;
mod runs;
mod state;
mod workbench;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kube::runtime::watcher;
use tokio::net::TcpListener;

use self::app::App;
use self::guard::Guard;
use super::objects::watch::Watch;
use super::objects::{Kinds, Scope};
use super::terminal::{print, tell};
use crate::operator::stop_signal;
use crate::policy::Limits;

#[derive(clap::Args)]
pub struct Args {
    /// The loopback address to listen on. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    addr: SocketAddr,

    #[command(flatten)]
    scope: Scope,

    #[command(flatten)]
    limits: Limits,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let addr = self.addr;
        ensure!(
            addr.ip().is_loopback(),
            "--addr {addr}: the page acts in your name, so it listens only on loopback; \
             to see it from another machine, forward the port with `ssh -L`"
        );
        let session = self.scope.connect(Kinds::All).await?;
        let found = session.list(None).await?;
        let watch = Watch::new(
            &session,
            &found.objects,
            found.kinds,
            &watcher::Config::default(),
        );
        drop(found.objects);
        let listener = TcpListener::bind(addr).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {addr}; choose another --addr"))?;
        let (app, guard) = (
            Arc::new(App::new(session, &watch, self.limits).await),
            Guard::new()?,
        );

        let stop = stop_signal()?;
        let place = app.session.place();
        tell(format_args!(
            "Showing the objects {place}. Anyone with this link acts as you. Ctrl-C ends it.\n"
        ));
        print(format_args!("{}\n", guard.link(listener.local_addr()?)))?;
        let server = axum::serve(listener, routes::router(app.clone(), guard));
        tokio::select! {
            served = server.with_graceful_shutdown(stop) => Ok(served?),
            () = app.follow(watch) => Ok(()),
        }
    }
}
