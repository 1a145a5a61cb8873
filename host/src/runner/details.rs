//! How a plan's details are stored with its Job's report, and read back.
//!
//! The Job always masks and stores its plan, because a policy that needs it may be bound later. A
//! small one is in the bundle. A large one has Secrets of its own, so that the bundle stays cheap
//! to read.

use std::collections::BTreeMap;
use std::io::Read;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use runwarden_sdk::Report;
use serde::{Deserialize, Serialize};

use super::store::{self, MAX_PARTS, PART_SIZE};
use crate::lifecycle::{MaskedPlan, PlanDetails, Unavailable, digest};
use crate::state::{MAX_UNPACKED, gunzip, gzip};

/// The largest masked plan that stays in the bundle, once gzipped.
const MAX_INLINE: usize = 128 << 10;

/// Where a Job's masked plan is.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoredPlan {
    /// Here, gzipped.
    Inline(ByteString),
    /// In the Secrets named by [`store::details_name`], with this digest.
    Apart(String),
    /// Nowhere.
    Unavailable(Unavailable),
}

/// A plan's details, with the masked plan still gzipped. This is how they wait between reviews.
#[derive(Clone, Debug)]
pub struct PackedDetails {
    /// A [`MaskedPlan`], as [`pack`] writes it.
    pub plan: Result<Vec<u8>, Unavailable>,
    /// What tools said about the plan.
    pub reports: BTreeMap<String, Report>,
}

/// The fields of a bundle that hold details.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Excerpt {
    masked_plan: Option<StoredPlan>,
    reports: BTreeMap<String, Report>,
}

/// Serializes and gzips a masked plan.
pub fn pack(plan: &MaskedPlan) -> Result<Vec<u8>, Unavailable> {
    let json = serde_json::to_vec(plan)?;
    if json.len() > MAX_UNPACKED.bytes() {
        return Err(Unavailable::too_large(MAX_UNPACKED.bytes()));
    }
    let packed = gzip(&json);
    if packed.len() > MAX_PARTS * PART_SIZE {
        let why = store::Error::TooLarge(MAX_PARTS);
        return Err(Unavailable::ForGood(format!(
            "{why}; split the configuration"
        )));
    }
    Ok(packed)
}

impl StoredPlan {
    /// The plan as a bundle first holds it.
    pub fn new(plan: &Result<MaskedPlan, Unavailable>) -> Self {
        match plan.as_ref().map_err(Clone::clone).and_then(pack) {
            Ok(packed) => Self::Inline(ByteString(packed)),
            Err(why) => Self::Unavailable(why),
        }
    }

    /// Takes out a plan that needs Secrets of its own.
    pub fn detach(&mut self) -> Option<Vec<u8>> {
        let packed = match self {
            Self::Inline(ByteString(it)) if it.len() > MAX_INLINE => std::mem::take(it),
            _ => return None,
        };
        *self = Self::Apart(digest([&packed]));
        Some(packed)
    }
}

impl PackedDetails {
    /// Details with no reports.
    pub fn new(plan: Result<Vec<u8>, Unavailable>) -> Self {
        let reports = BTreeMap::new();
        Self { plan, reports }
    }

    /// Reads what a plan's Job stored. Without `with_plan`, a large masked plan is left unread.
    pub async fn read(
        api: &Api<Secret>,
        job: &str,
        digest: &str,
        with_plan: bool,
    ) -> Result<Self, store::Error> {
        let stored: Excerpt = store::read(api, job, Some(digest)).await?;
        let plan = match stored.masked_plan {
            Some(StoredPlan::Inline(packed)) => Ok(packed.0),
            Some(StoredPlan::Apart(digest)) if with_plan => {
                Ok(store::read_parts(api, &store::details_name(job), &digest).await?)
            }
            Some(StoredPlan::Apart(_)) => Err(Unavailable::unread()),
            Some(StoredPlan::Unavailable(why)) => Err(why),
            None => Err(Unavailable::ForGood(
                "an earlier release made this plan and stored none; discard it and ask for a new run"
                    .into(),
            )),
        };
        let reports = stored.reports;
        Ok(Self { plan, reports })
    }

    /// About how much memory they take as they are.
    pub fn size(&self) -> usize {
        let reports = serde_json::to_vec(&self.reports).map_or(0, |json| json.len());
        // Parsed JSON takes several times the room of its text.
        self.plan.as_ref().map_or(0, Vec::len) + 8 * reports
    }

    /// How many bytes the masked plan has once unpacked, as the end of its gzip stream says.
    pub fn unpacked_size(&self) -> usize {
        let trailer = self.plan.as_ref().ok().and_then(|it| it.last_chunk());
        trailer.map_or(0, |size| u32::from_le_bytes(*size) as usize)
    }

    /// Unpacks them. A tenant's code can write its own report, so no more is read than was announced.
    pub fn unpack(&self) -> PlanDetails {
        let unpack = |packed: &Vec<u8>| {
            let size = self.unpacked_size().min(MAX_UNPACKED.bytes());
            let mut json = Vec::with_capacity(size);
            let read = gunzip(packed).take(size as u64).read_to_end(&mut json);
            read.map_err(|_| Unavailable::unreadable())?;
            Ok(serde_json::from_slice(&json)?)
        };
        PlanDetails {
            reports: self.reports.clone(),
            ..PlanDetails::new(self.plan.as_ref().map_err(Clone::clone).and_then(unpack))
        }
    }
}
