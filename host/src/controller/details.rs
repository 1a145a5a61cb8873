//! Keeps the details of waiting plans between reviews, within a budget for all objects.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::compilers::blocking;
use crate::lifecycle::{DetailsByRun, PlanDetails, Unavailable};
use crate::runner::details::PackedDetails;
use crate::size::Size;

/// The room for packed details. Those that were used longest ago give way, and are read again.
const BUDGET: Size = Size::mib(32);
/// Plans that unpack to more than this are reviewed one at a time.
const LARGE: Size = Size::mib(2);
/// How long a worker waits for another large review to end.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a lasting failure is believed. A person may give a token more rights meanwhile.
const RETRY_AFTER: Duration = Duration::from_secs(300);

/// The details of the plans that policies are reviewing.
pub struct Details {
    /// The most recently used is last.
    kept: Mutex<VecDeque<Kept>>,
    large: Semaphore,
}

/// Which details are wanted.
#[derive(Clone, PartialEq)]
pub struct Wanted {
    /// The object's UID.
    pub owner: String,
    /// Whether the run only plans. Such a plan is reviewed once, so its details are not kept.
    pub plan_only: bool,
    /// The run's id, and its plan's digest. A Run's name can be used again.
    pub plan: (String, String),
    /// Whether the masked plan is wanted, and not only the reports.
    pub with_plan: bool,
}

/// The unpacked details of one object. Keep this until its reviews have ended.
#[derive(Default)]
pub struct Opened<'a> {
    pub details: DetailsByRun,
    turn: Option<SemaphorePermit<'a>>,
}

struct Kept {
    wanted: Wanted,
    packed: Arc<PackedDetails>,
    size: usize,
    read_at: Instant,
}

impl Default for Details {
    fn default() -> Self {
        Self {
            kept: Mutex::default(),
            large: Semaphore::new(1),
        }
    }
}

impl Details {
    /// Adds the details to `opened`, after reading them if they are not kept. `None` means that they
    /// are large, and that other objects' large plans are being reviewed.
    pub(super) async fn open<'a>(
        &'a self,
        wanted: Wanted,
        read: impl Future<Output = Result<PackedDetails, Unavailable>>,
        opened: &mut Opened<'a>,
    ) -> Option<()> {
        let run = wanted.plan.0.clone();
        let packed = match wanted.plan_only {
            true => read.await.map(Arc::new),
            false => self.kept_or(wanted, read).await,
        };
        let details = match packed {
            Ok(packed) => {
                if packed.unpacked_size() > LARGE.bytes() && opened.turn.is_none() {
                    let waited = tokio::time::timeout(PATIENCE, self.large.acquire()).await;
                    opened.turn = Some(waited.ok()?.ok()?);
                }
                blocking(move || packed.unpack()).await
            }
            Err(why) => PlanDetails::failed(why),
        };
        opened.details.insert(run, details.into());
        Some(())
    }

    async fn kept_or(
        &self,
        wanted: Wanted,
        read: impl Future<Output = Result<PackedDetails, Unavailable>>,
    ) -> Result<Arc<PackedDetails>, Unavailable> {
        let kept = match self.take(&wanted.owner).filter(|it| it.serves(&wanted)) {
            Some(kept) => kept,
            None => Kept::new(wanted, read.await?),
        };
        let packed = kept.packed.clone();
        self.keep(kept);
        Ok(packed)
    }

    /// Frees what is kept for an object.
    pub(super) fn forget(&self, owner: &str) {
        self.take(owner);
    }

    fn take(&self, owner: &str) -> Option<Kept> {
        let mut kept = self.kept.lock();
        let place = kept.iter().position(|it| it.wanted.owner == owner)?;
        kept.remove(place)
    }

    fn keep(&self, new: Kept) {
        if new.size > BUDGET.bytes() {
            return;
        }
        let mut kept = self.kept.lock();
        kept.push_back(new);
        let mut size: usize = kept.iter().map(|it| it.size).sum();
        while size > BUDGET.bytes() {
            size -= kept.pop_front().map_or(size, |oldest| oldest.size);
        }
    }
}

impl Kept {
    fn new(wanted: Wanted, packed: PackedDetails) -> Self {
        Self {
            wanted,
            size: packed.size() + size_of::<Self>(),
            packed: packed.into(),
            read_at: Instant::now(),
        }
    }

    fn serves(&self, wanted: &Wanted) -> bool {
        let is_fresh = self.read_at.elapsed() < RETRY_AFTER;
        self.wanted == *wanted
            && match &self.packed.plan {
                Ok(_) => true,
                Err(Unavailable::ForNow(_)) => !wanted.with_plan && is_fresh,
                Err(Unavailable::ForGood(_)) => is_fresh,
            }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn wanted(owner: &str, run: &str) -> Wanted {
        Wanted {
            owner: owner.into(),
            plan_only: false,
            plan: (run.into(), String::new()),
            with_plan: true,
        }
    }

    #[tokio::test]
    async fn details_are_read_once_for_each_run_until_others_need_the_room() {
        let (details, reads) = (Details::default(), Cell::new(Vec::new()));
        for (owner, run) in
            ["a1", "a1", "a2", "b1", "a2", "c1", "a2", "b1"].map(|it| it.split_at(1))
        {
            let read = async {
                reads.set([reads.take(), vec![format!("{owner}{run}")]].concat());
                Ok(PackedDetails::new(Ok(vec![0; BUDGET.bytes() * 2 / 5])))
            };
            let mut opened = Opened::default();
            details.open(wanted(owner, run), read, &mut opened).await;
            assert!(opened.details.contains_key(run));
        }
        assert_eq!(reads.take(), ["a1", "a2", "b1", "c1", "b1"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_review_holds_up_only_other_objects_large_ones() {
        let details = Details::default();
        let of_size = |size: Size| async move {
            let trailer = (size.bytes() as u32).to_le_bytes();
            Ok(PackedDetails::new(Ok(trailer.to_vec())))
        };
        let (large, mut first, mut other) = (Size::mib(3), Opened::default(), Opened::default());
        for run in ["1", "2"] {
            let opened = details.open(wanted("a", run), of_size(large), &mut first);
            assert!(opened.await.is_some());
        }

        let second = details.open(wanted("b", "1"), of_size(large), &mut other);
        assert!(second.await.is_none());
        let small = details.open(wanted("c", "1"), of_size(LARGE), &mut other);
        assert!(small.await.is_some());
        drop(first);
        let second = details.open(wanted("b", "1"), of_size(large), &mut other);
        assert!(second.await.is_some());
    }
}
