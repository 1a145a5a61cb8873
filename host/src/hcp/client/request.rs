//! Describes one API request.

use std::fmt;

use jiff::Timestamp;
use reqwest::{Method, Url};
use serde_json::Value;

/// A request to a path under `/api/v2/`. Segments are escaped, so a name may hold any character.
#[derive(Clone)]
pub struct Request {
    pub(super) method: Method,
    pub(super) body: Option<Value>,
    pub(super) repeatable: bool,
    pub(super) deadline: Option<Timestamp>,
    path: Vec<String>,
    query: Vec<(String, String)>,
}

impl Request {
    /// A read, repeated after a transient failure.
    pub fn get(path: &[&str]) -> Self {
        Self::new(Method::GET, path).repeatable()
    }

    /// A create or an action, sent once.
    pub fn post(path: &[&str]) -> Self {
        Self::new(Method::POST, path)
    }

    /// An update, sent once.
    pub fn patch(path: &[&str]) -> Self {
        Self::new(Method::PATCH, path)
    }

    /// A delete, sent once.
    pub fn delete(path: &[&str]) -> Self {
        Self::new(Method::DELETE, path)
    }

    /// Adds a query parameter.
    pub fn query(mut self, key: &str, value: impl ToString) -> Self {
        self.query.push((key.to_owned(), value.to_string()));
        self
    }

    /// Asks for one page, as large as the API allows.
    pub fn page(self, number: u32) -> Self {
        self.query("page[size]", PAGE_SIZE)
            .query("page[number]", number)
    }

    /// Sets the JSON body.
    pub fn body(mut self, body: Value) -> Self {
        self.body = Some(body);
        self
    }

    /// Declares that sending this twice does no more than sending it once.
    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// The request is finished or abandoned by `deadline`, however long it queues.
    pub fn before(mut self, deadline: Timestamp) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Whether this counts against the API's much lower limit on listing runs.
    pub(super) fn lists_runs(&self) -> bool {
        self.method == Method::GET && matches!(&self.path[..], [_, _, last] if last == "runs")
    }

    /// `None` if a segment would change which resource the path names.
    pub(super) fn url(&self, address: &Url) -> Option<Url> {
        // A URL drops tabs and line breaks, which could leave `..`.
        let mut sent = (self.path.iter()).map(|it| it.replace(['\t', '\n', '\r'], ""));
        if sent.any(|segment| matches!(segment.as_str(), "" | "." | "..")) {
            return None;
        }
        let mut url = address.clone();
        url.path_segments_mut()
            .ok()?
            .pop_if_empty()
            .extend(["api", "v2"])
            .extend(&self.path);
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        Some(url)
    }

    fn new(method: Method, path: &[&str]) -> Self {
        Self {
            method,
            body: None,
            repeatable: false,
            deadline: None,
            path: path.iter().map(ToString::to_string).collect(),
            query: Vec::new(),
        }
    }
}

/// Leaves out the body, which may hold a variable's value.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} /{}", self.method, self.path.join("/"))
    }
}

const PAGE_SIZE: u32 = 100;

#[cfg(test)]
mod tests {
    use super::*;

    fn url(request: Request) -> Option<String> {
        request
            .url(&"https://tfe.example".parse().unwrap())
            .map(String::from)
    }

    #[test]
    fn names_and_brackets_are_escaped() {
        assert_eq!(
            url(Request::get(&["organizations", "a/b?c", "workspaces"]).page(2)).unwrap(),
            "https://tfe.example/api/v2/organizations/a%2Fb%3Fc/workspaces?page%5Bsize%5D=100&page%5Bnumber%5D=2"
        );
    }

    #[test]
    fn a_segment_cannot_redirect_a_request_to_its_parent() {
        for name in ["", ".", ".."] {
            assert_eq!(
                url(Request::delete(&[
                    "organizations",
                    "acme",
                    "workspaces",
                    name
                ])),
                None
            );
        }
    }
}
