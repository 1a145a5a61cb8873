//! Cuts a plan's JSON into pieces, so that only one resource is parsed at a time.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

/// A part of the plan that is parsed whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    /// An entry of `resource_changes`.
    Change,
    /// An entry of `resource_drift`, or a deferred change.
    OtherChange,
    /// An entry of `output_changes`.
    OutputChange,
    /// A resource of `planned_values` or `prior_state`.
    Resource,
    /// An output of `planned_values` or `prior_state`.
    Output,
    Invocation,
    Check,
    Address,
    Variables,
    Configuration,
    /// Something that the engine says of itself, such as its version.
    Fixed,
    /// Anything else, which may hold any value.
    Other,
}

/// A plan, or a part of it.
pub enum Document<'a> {
    Map(Vec<(String, Self)>),
    List(Vec<Self>),
    Piece(Piece, &'a RawValue),
}

/// What is at a place in the plan.
#[derive(Clone, Copy)]
enum Place {
    Plan,
    State,
    Values,
    Module,
    Deferred,
    /// A list or a map of these.
    Each(&'static Self),
    Whole(Piece),
}

/// How deep a plan is cut. Each nested module takes two levels.
const DEEPEST: usize = 100;

impl Place {
    fn child(self, key: &str) -> Self {
        use Place::{Deferred, Each, Module, Plan, State, Values, Whole};
        match (self, key) {
            (Each(member), _) => *member,
            (Plan, "resource_changes") => Each(&Whole(Piece::Change)),
            (Plan, "resource_drift") => Each(&Whole(Piece::OtherChange)),
            (Plan, "deferred_changes" | "deferred_action_invocations") => Each(&Deferred),
            (Plan, "output_changes") => Each(&Whole(Piece::OutputChange)),
            (Plan, "action_invocations") => Each(&Whole(Piece::Invocation)),
            (Plan | State, "checks") => Each(&Whole(Piece::Check)),
            (Plan, "variables") => Whole(Piece::Variables),
            (Plan, "configuration") => Whole(Piece::Configuration),
            (Plan, "prior_state") => State,
            (Plan, "planned_values") | (State, "values") => Values,
            (Plan | State, "format_version" | "terraform_version" | "timestamp") => {
                Whole(Piece::Fixed)
            }
            (Deferred, "resource_change") => Whole(Piece::OtherChange),
            (Deferred, "action_invocation") => Whole(Piece::Invocation),
            (Values, "outputs") => Each(&Whole(Piece::Output)),
            (Values, "root_module") => Module,
            (Module, "resources") => Each(&Whole(Piece::Resource)),
            (Module, "child_modules") => Each(&Module),
            (Module, "address") => Whole(Piece::Address),
            _ => Whole(Piece::Other),
        }
    }
}

impl<'a> Document<'a> {
    pub fn read(json: &'a [u8]) -> serde_json::Result<Self> {
        let members = serde_json::from_slice(json)?;
        Self::of_members(members, Place::Plan, 0)
    }

    /// Whether the plan has this field.
    pub fn has(&self, field: &str) -> bool {
        matches!(self, Self::Map(members) if members.iter().any(|(name, _)| name == field))
    }

    /// Parses each wanted piece in turn.
    pub fn each(
        &self,
        wanted: &impl Fn(Piece) -> bool,
        visit: &mut impl FnMut(Piece, Value),
    ) -> serde_json::Result<()> {
        match self {
            Self::Map(members) => (members.iter()).try_for_each(|(_, it)| it.each(wanted, visit)),
            Self::List(items) => items.iter().try_for_each(|it| it.each(wanted, visit)),
            Self::Piece(piece, json) if wanted(*piece) => {
                serde_json::from_str(json.get()).map(|value| visit(*piece, value))
            }
            Self::Piece(..) => Ok(()),
        }
    }

    /// Writes the plan, with each piece as `change` leaves it.
    pub fn rewrite(
        &self,
        json: &mut Vec<u8>,
        change: &mut impl FnMut(Piece, &mut Value),
    ) -> serde_json::Result<()> {
        match self {
            Self::Map(members) => {
                json.push(b'{');
                for (index, (name, member)) in members.iter().enumerate() {
                    json.extend((index > 0).then_some(b','));
                    serde_json::to_writer(&mut *json, name)?;
                    json.push(b':');
                    member.rewrite(json, change)?;
                }
                json.push(b'}');
            }
            Self::List(items) => {
                json.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    json.extend((index > 0).then_some(b','));
                    item.rewrite(json, change)?;
                }
                json.push(b']');
            }
            Self::Piece(piece, text) => {
                let mut value = serde_json::from_str(text.get())?;
                change(*piece, &mut value);
                serde_json::to_writer(json, &value)?;
            }
        }
        Ok(())
    }

    fn cut(json: &'a RawValue, place: Place, depth: usize) -> serde_json::Result<Self> {
        if depth > DEEPEST {
            return Err(serde::de::Error::custom("the modules are nested too deep"));
        }
        match (place, json.get().as_bytes().first()) {
            (Place::Whole(piece), _) => Ok(Self::Piece(piece, json)),
            (Place::Each(member), Some(b'[')) => {
                let items: Vec<&RawValue> = serde_json::from_str(json.get())?;
                let items = (items.into_iter()).map(|item| Self::cut(item, *member, depth + 1));
                items.collect::<Result<_, _>>().map(Self::List)
            }
            (_, Some(b'n')) => Ok(Self::Piece(Piece::Fixed, json)),
            _ => Self::of_members(serde_json::from_str(json.get())?, place, depth),
        }
    }

    fn of_members(
        members: BTreeMap<String, &'a RawValue>,
        place: Place,
        depth: usize,
    ) -> serde_json::Result<Self> {
        let members = members.into_iter().map(|(name, json)| {
            let member = Self::cut(json, place.child(&name), depth + 1)?;
            Ok((name, member))
        });
        members.collect::<Result<_, _>>().map(Self::Map)
    }
}
