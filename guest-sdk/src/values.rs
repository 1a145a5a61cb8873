//! A resource's attribute values, which a policy gets under `include: [values]`.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// The key of the marker `{"$unknown": true}`, which stands for a value that only the apply gives.
pub const UNKNOWN: &str = "$unknown";
/// The key of the marker `{"$sensitive": true}`, which stands for a value that is or holds a secret.
pub const SENSITIVE: &str = "$sensitive";

/// The attributes of a resource, before or after a change.
///
/// They stay JSON text until they are read, so a large plan takes little more memory than its text.
#[derive(Clone, Debug)]
pub struct Values(Arc<RawValue>);

/// What a plan says about one attribute.
#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    /// It is not set, or is `null`.
    Absent,
    /// It is known only after the apply, or the policy did not ask for it. It can be anything.
    Unknown,
    /// It is or holds a secret. It can be anything.
    Sensitive,
    /// Its value. A list or a map may still have markers inside it.
    Known(Value),
}

impl Values {
    /// Values from JSON, which may hold markers.
    pub fn new(json: &Value) -> Self {
        let text = serde_json::value::to_raw_value(json);
        Self(text.unwrap_or_default().into())
    }

    /// All the attributes, with their markers. Each call parses them again.
    pub fn json(&self) -> Value {
        serde_json::from_str(self.0.get()).unwrap_or_else(|_| Attribute::Unknown.into())
    }
}

impl Attribute {
    /// The attribute at a path below this one, such as `tags.team` or `ingress.0.from_port`.
    ///
    /// Whatever is below an unknown or a sensitive attribute is unknown or sensitive too.
    #[must_use]
    pub fn get(&self, path: &str) -> Self {
        self.below(path.split('.'))
    }

    /// One member of a map or list. Unlike a path, the key may contain dots.
    #[must_use]
    pub fn key(&self, key: &str) -> Self {
        self.below([key].into_iter())
    }

    /// The members of a list or map. An unknown or sensitive one has itself as its only member, so
    /// that it does not pass for empty.
    pub fn items(&self) -> Vec<Self> {
        match self {
            Self::Absent => Vec::new(),
            Self::Known(Value::Array(items)) => items.iter().cloned().map(Self::from).collect(),
            Self::Known(Value::Object(map)) => map.values().cloned().map(Self::from).collect(),
            other => vec![other.clone()],
        }
    }

    /// Whether it is unknown or sensitive.
    pub fn is_hidden(&self) -> bool {
        matches!(self, Self::Unknown | Self::Sensitive)
    }

    /// Whether it is this value, or is hidden and so could be.
    pub fn may_be(&self, value: impl Into<Value>) -> bool {
        self.is_hidden() || *self == Self::from(value.into())
    }

    /// The value, if it is known.
    pub fn known(&self) -> Option<&Value> {
        match self {
            Self::Known(value) => Some(value),
            _ => None,
        }
    }

    /// The value, if it is a known string.
    pub fn as_str(&self) -> Option<&str> {
        self.known()?.as_str()
    }

    fn below<'a>(&self, keys: impl Iterator<Item = &'a str>) -> Self {
        let Self::Known(root) = self else {
            return self.clone();
        };
        let mut value = root;
        for key in keys {
            value = match key.parse::<usize>() {
                _ if Self::marker(value).is_some() => break,
                Ok(index) if value.is_array() => &value[index],
                _ => &value[key],
            };
        }
        value.clone().into()
    }

    fn marker(value: &Value) -> Option<Self> {
        let is = |key: &str| value[key] == true;
        (is(SENSITIVE).then_some(Self::Sensitive)).or(is(UNKNOWN).then_some(Self::Unknown))
    }
}

impl From<Value> for Attribute {
    fn from(value: Value) -> Self {
        match Self::marker(&value) {
            Some(hidden) => hidden,
            None if value.is_null() => Self::Absent,
            None => Self::Known(value),
        }
    }
}

impl From<Attribute> for Value {
    fn from(attribute: Attribute) -> Self {
        match attribute {
            Attribute::Absent => Self::Null,
            Attribute::Unknown => Self::from_iter([(UNKNOWN, true)]),
            Attribute::Sensitive => Self::from_iter([(SENSITIVE, true)]),
            Attribute::Known(value) => value,
        }
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get() || self.json() == other.json()
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::serialize(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|text| Self(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Change, ChangeAction};

    #[test]
    fn what_is_hidden_passes_neither_for_absent_nor_for_empty() {
        let change: Change = serde_json::from_value(json!({"action": "create", "after": {
            "tags": {"$sensitive": true},
            "labels": {"example.com/team": "db", "cost": null},
            "ingress": [{"cidrs": ["10.0.0.0/8"]}, {"cidrs": {"$unknown": true}}],
        }}))
        .unwrap();

        assert_eq!(change.after("tags.team"), Attribute::Sensitive);
        assert_eq!(change.after("labels.cost"), Attribute::Absent);
        let team = change.after("labels").key("example.com/team");
        assert_eq!(team.as_str(), Some("db"));
        assert_eq!(change.after("ingress.1.cidrs.0"), Attribute::Unknown);
        let may_be_open = |rule: &Attribute| {
            let cidrs = rule.get("cidrs").items();
            cidrs.iter().any(|cidr| cidr.may_be("0.0.0.0/0"))
        };
        let rules = change.after("ingress").items();
        assert_eq!(Vec::from_iter(rules.iter().map(may_be_open)), [false, true]);
        assert_eq!(change.before("tags"), Attribute::Absent);
    }

    #[test]
    fn values_that_were_not_included_are_unknown() {
        let change = Change::new(ChangeAction::Create, "a.b", "a");
        assert_eq!(change.after("tags"), Attribute::Unknown);
    }
}
