//! A plan in Terraform's JSON shape, with every known or marked secret blanked.

use runwarden_sdk::{Attribute, Change, ChangeAction, Configuration, Plan, Values};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::collect::{Marked, Replaced};
use super::configuration::Code;
use super::document::{Document, Piece};
use super::secrets::Secrets;
use super::{Unavailable, markers, mask, shape};
use crate::lifecycle::plan::MAX_CHANGES;
use crate::lifecycle::redact::Redactor;
use crate::lifecycle::terraform_plan;

/// The most bytes of JSON that a plan may have if a policy is to get its details.
pub const MAX_PLAN_JSON: usize = 96 << 20;

/// A plan that a policy may see. A Stack's Job stores it, so fields are only ever added.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MaskedPlan {
    json: Box<RawValue>,
    /// For each change of the summary whose action is known, its place in `resource_changes`.
    /// Redacted addresses would not tell, because two may read alike.
    listed: Vec<usize>,
    configuration: Configuration,
}

#[derive(Deserialize)]
struct Changes<'a> {
    #[serde(borrow)]
    resource_changes: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    address: String,
    r#type: String,
    #[serde(borrow)]
    change: &'a RawValue,
}

impl MaskedPlan {
    /// Masks what `terraform show -json` prints.
    ///
    /// `secrets` has the known values, and gains those that the plan marks. `is_secret` says which
    /// variables hold a secret although the code does not mark them.
    pub fn from_terraform(
        json: &[u8],
        secrets: &mut Redactor,
        is_secret: &dyn Fn(&str) -> bool,
    ) -> Result<Self, Unavailable> {
        if json.len() > MAX_PLAN_JSON {
            return Err(Unavailable::too_large(MAX_PLAN_JSON));
        }
        let document = Document::read(json)?;
        // Without it, any JSON object would read as a plan that changes nothing.
        if !document.has("format_version") {
            return Err(Unavailable::unreadable());
        }
        let (mut marked, mut code, mut order) = (Marked::default(), Code::default(), Vec::new());
        document.each(&|_| true, &mut |piece, json| {
            marked.add_piece(piece, &json);
            match piece {
                Piece::Change => order.push(sort_key(&json)),
                Piece::Variables => code.variables = json,
                Piece::Configuration => code.configuration = json,
                _ => {}
            }
        })?;
        code.take_secrets(is_secret, &mut marked);
        secrets.extend_marked(&marked.texts);
        add_replaced(&document, secrets)?;

        let secrets = Secrets {
            redactor: secrets,
            maps: marked.maps,
        };
        code.mask(&secrets);
        let configuration = code.describe();
        let mut masked = Vec::with_capacity(json.len());
        document.rewrite(&mut masked, &mut |piece, json| match piece {
            Piece::Variables => *json = code.variables.take(),
            Piece::Configuration => *json = code.configuration.take(),
            _ => mask::piece(piece, json, &secrets),
        })?;
        let masked = String::from_utf8(masked).map_err(|_| Unavailable::unreadable())?;

        let mut listed = Vec::from_iter((0..order.len()).filter(|index| order[*index].is_some()));
        listed.sort_by_key(|index| &order[*index]);
        Ok(Self {
            json: RawValue::from_string(masked)?,
            listed,
            configuration,
        })
    }

    /// A plan of these changes, as a test writes them: in the summary's order, and with markers in
    /// place of any secret.
    pub fn from_changes(changes: &[Change], configuration: Configuration) -> Self {
        let entries = Value::from_iter(changes.iter().map(shape::resource_change));
        let json = json!({"format_version": "1.2", "resource_changes": entries});
        let is_listed = |index: &usize| changes[*index].action != ChangeAction::Unknown;
        Self {
            json: serde_json::value::to_raw_value(&json).unwrap_or_default(),
            listed: (0..changes.len()).filter(is_listed).collect(),
            configuration,
        }
    }

    /// The plan as `terraform show -json` prints it. A secret reads `[redacted]`, and is marked.
    pub fn json(&self) -> &RawValue {
        &self.json
    }

    /// The modules, providers and provisioners.
    pub fn configuration(&self) -> &Configuration {
        &self.configuration
    }

    /// Gives each change of a wanted type its values.
    pub(super) fn add_values(
        &self,
        plan: &mut Plan,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<(), Unavailable> {
        let all: Changes = serde_json::from_str(self.json.get())?;
        let all = all.resource_changes.unwrap_or_default();
        let mut entries = self.listed.iter().map(|index| {
            let json = all.get(*index).ok_or_else(Unavailable::unreadable)?;
            Ok::<Entry, Unavailable>(serde_json::from_str(json.get())?)
        });
        for change in &mut plan.changes {
            if change.action == ChangeAction::Unknown {
                let unknown = || Values::new(&Attribute::Unknown.into());
                change.after = is_wanted(&change.r#type).then(unknown);
                change.before.clone_from(&change.after);
                continue;
            }
            let entry = entries.next().ok_or_else(Unavailable::unreadable)??;
            if entry.r#type != change.r#type {
                return Err(Unavailable::unreadable());
            }
            if is_wanted(&change.r#type) {
                let mut json: Value = serde_json::from_str(entry.change.get())?;
                change.before = values(&mut json, ["before", "before_sensitive", ""]);
                change.after = values(&mut json, ["after", "after_sensitive", "after_unknown"]);
                change.address = entry.address;
            }
        }
        for unlisted in entries {
            if is_wanted(&unlisted?.r#type) {
                return Err(Unavailable::ForGood(format!(
                    "the plan has more than {MAX_CHANGES} changes, and only that many are listed; \
                     apply it in targeted runs, or split the configuration"
                )));
            }
        }
        Ok(())
    }
}

impl PartialEq for MaskedPlan {
    fn eq(&self, other: &Self) -> bool {
        (self.json.get(), &self.listed, &self.configuration)
            == (other.json.get(), &other.listed, &other.configuration)
    }
}

/// Where a summary lists this entry of `resource_changes`, if it lists it with a known action.
fn sort_key(entry: &Value) -> Option<(ChangeAction, String)> {
    let change = &entry["change"];
    let actions = change["actions"].as_array()?.iter();
    let actions = Vec::from_iter(actions.filter_map(Value::as_str));
    let action = terraform_plan::action(&actions, !change["importing"].is_null())?;
    let address = entry["address"].as_str()?.to_owned();
    (action != ChangeAction::Unknown).then_some((action, address))
}

fn add_replaced(document: &Document, secrets: &mut Redactor) -> serde_json::Result<()> {
    let mut replaced = Replaced::default();
    let wanted = |piece| matches!(piece, Piece::Change | Piece::OutputChange);
    document.each(&wanted, &mut |_, json| {
        let change = json.get("change").unwrap_or(&json);
        replaced.add(&change["before"], &change["after"], secrets);
    })?;
    secrets.extend_marked(replaced.secrets);
    secrets.extend_whole(replaced.texts);
    Ok(())
}

/// One side of a change, given the fields that have its value, its sensitive and its unknown marks.
fn values(change: &mut Value, [value, sensitive, unknown]: [&str; 3]) -> Option<Values> {
    let mut value = change.get_mut(value).map(Value::take).unwrap_or_default();
    markers::insert(&mut value, &change[sensitive], &change[unknown]);
    (!value.is_null()).then(|| Values::new(&value))
}
