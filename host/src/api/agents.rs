//! What the kinds about agents have in common.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hcp::HcpObject;
use super::names::is_data_key;

/// How many tokens one object may have. Their Secret has one annotation that records them all.
const MAX_TOKENS: usize = 1000;

/// A kind whose objects each keep agent tokens in a Secret.
pub trait HoldsTokens: HcpObject {
    /// The tokens that the spec asks for.
    fn wanted_tokens(&self) -> &[TokenEntry];

    /// What status says of them.
    fn tokens(status: &mut Self::Status) -> &mut TokensStatus;
}

/// One agent token.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct TokenEntry {
    /// Its description on the server, and its key in the Secret.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Its id. Only status has it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(pattern("^at-[a-zA-Z0-9]+$"))]
    pub id: String,
    /// When it was created, in Unix seconds. Only status has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_at: Option<i64>,
    /// Only HashiCorp's operator sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_used_at: Option<i64>,
}

/// The tokens that were created for an object.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct TokensStatus {
    /// The tokens that exist, oldest name first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub agent_tokens: Vec<TokenEntry>,
    /// The record of a request to create a token, until that token is in the Secret or is revoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creating_token: Option<CreatingToken>,
    /// The ids of tokens that have been replaced, and are revoked once their agents have stopped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retiring_tokens: Vec<String>,
}

/// A request to create a token, which may or may not have arrived.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct CreatingToken {
    /// The token's name.
    pub name: String,
    /// The id of its pool.
    pub pool: String,
    /// The request cannot arrive after this time.
    pub deadline: jiff::Timestamp,
    /// The ids of the pool's tokens that had this name before the request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<String>,
}

/// What is wrong with `spec.agentTokens`.
pub fn token_problems(tokens: &[TokenEntry]) -> Vec<String> {
    if tokens.len() > MAX_TOKENS {
        return vec![format!(
            "spec.agentTokens: list at most {MAX_TOKENS} tokens"
        )];
    }
    let mut names = BTreeSet::new();
    let mut problems = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let has_only_name =
            token.id.is_empty() && token.created_at.is_none() && token.last_used_at.is_none();
        for (is_valid, problem) in [
            (has_only_name, "give only its name"),
            (names.insert(&token.name), "list each name once"),
            (
                is_data_key(&token.name),
                "its name is a key of a Secret, so use only letters, digits, `-`, `_` and `.`",
            ),
        ] {
            if !is_valid {
                problems.push(format!("spec.agentTokens[{index}]: {problem}"));
            }
        }
    }
    problems
}
