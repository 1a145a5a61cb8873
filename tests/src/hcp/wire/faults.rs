//! Faults that a test injects between a client and the server.

use std::time::Duration;

use anyhow::Context;
use tokio::sync::watch;

use super::Request;
use crate::wait::poll;

/// Which requests go wrong, and how. Unless told otherwise, the first match gets a 500.
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is injected"]
pub struct Fault {
    method: String,
    path: String,
    writes_only: bool,
    include: Option<&'static str>,
    skip: usize,
    times: usize,
    effect: Effect,
}

/// A fault in force. Dropping this changes nothing.
#[derive(Clone, Debug)]
pub struct Injected(watch::Sender<Progress>);

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Status(u16),
    StatusAfter(u16),
    Disconnect,
    DropReply,
    Delay(Duration),
    GateBefore,
    GateAfter,
}

#[derive(Debug, Default)]
struct Progress {
    hits: usize,
    released: bool,
}

#[derive(Default)]
pub struct Faults(Vec<(Fault, Injected)>);

impl Fault {
    /// Requests with this method and path, as [`Request::is`] matches them: `"/workspaces/*"`.
    pub fn on(method: &str, path: &str) -> Self {
        Self {
            method: method.into(),
            path: path.into(),
            writes_only: false,
            include: None,
            skip: 0,
            times: 1,
            effect: Effect::Status(500),
        }
    }

    /// Only those that ask for this sideload.
    pub fn including(self, name: &'static str) -> Self {
        Self {
            include: Some(name),
            ..self
        }
    }

    /// Any API request.
    pub fn any() -> Self {
        Self::on("*", "/**")
    }

    /// Any API request but a `GET`.
    pub fn writes() -> Self {
        Self {
            writes_only: true,
            ..Self::any()
        }
    }

    /// Starts at the nth match from now, counting from 1.
    pub fn nth(self, n: usize) -> Self {
        Self {
            skip: n.saturating_sub(1),
            ..self
        }
    }

    /// Applies the fault to this many matching requests in a row.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// Applies the fault to every matching request until it is released.
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    /// Answers with this status and does nothing.
    pub fn status(self, status: u16) -> Self {
        self.with(Effect::Status(status))
    }

    /// Does the work, then answers with this status, as a gateway that timed out would.
    pub fn status_after(self, status: u16) -> Self {
        self.with(Effect::StatusAfter(status))
    }

    /// Closes the connection and does nothing.
    pub fn disconnect(self) -> Self {
        self.with(Effect::Disconnect)
    }

    /// Does the work, then closes the connection.
    pub fn drop_reply(self) -> Self {
        self.with(Effect::DropReply)
    }

    /// Does the work this much later, even if the client has gone by then.
    pub fn delay(self, delay: Duration) -> Self {
        self.with(Effect::Delay(delay))
    }

    /// Does the work once released, even if the client has gone by then.
    pub fn gate_before(self) -> Self {
        self.with(Effect::GateBefore)
    }

    /// Does the work at once, and replies once released.
    pub fn gate_after(self) -> Self {
        self.with(Effect::GateAfter)
    }

    fn with(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }
}

impl Injected {
    /// Waits until the fault has hit a request. If the fault does the work first, that work is done
    /// when this returns.
    pub fn arrived(&self) -> anyhow::Result<()> {
        self.struck(1)
    }

    /// Waits until the fault has hit this many requests.
    pub fn struck(&self, times: usize) -> anyhow::Result<()> {
        poll(|| (self.hits() >= times).then_some(()))
            .with_context(|| format!("the fault struck {} of {times} times", self.hits()))
    }

    /// How many requests the fault has hit.
    pub fn hits(&self) -> usize {
        self.0.borrow().hits
    }

    /// Ends the fault, and lets gated requests go on.
    pub fn release(&self) {
        self.0.send_modify(|progress| progress.released = true);
    }

    pub(super) fn hit(&self) {
        self.0.send_modify(|progress| progress.hits += 1);
    }

    pub(super) async fn released(&self) {
        // `self` is a sender, so the channel cannot close.
        let _ = self
            .0
            .subscribe()
            .wait_for(|progress| progress.released)
            .await;
    }
}

impl Faults {
    pub fn add(&mut self, fault: Fault) -> Injected {
        let injected = Injected(watch::Sender::default());
        self.0.push((fault, injected.clone()));
        injected
    }

    pub fn release_all(&mut self) {
        self.0
            .drain(..)
            .for_each(|(_, injected)| injected.release());
    }

    /// The oldest fault that is due for this request. Every fault that matches counts it.
    pub fn strike(&mut self, request: &Request) -> Option<(Effect, Injected)> {
        self.0.retain(|(_, injected)| !injected.0.borrow().released);
        let mut struck = None;
        for (fault, injected) in &mut self.0 {
            let includes = |name| {
                request
                    .query
                    .get("include")
                    .is_some_and(|it| it.contains(name))
            };
            if !request.is(&fault.method, &fault.path)
                || (fault.writes_only && !request.is_write())
                || !fault.include.is_none_or(includes)
            {
                continue;
            }
            if fault.skip > 0 {
                fault.skip -= 1;
            } else if fault.times > 0 && struck.is_none() {
                fault.times -= 1;
                struck = Some((fault.effect, injected.clone()));
            }
        }
        struck
    }
}
