//! How what happened differs from what a test expects.

use std::fmt;

use runwarden_sdk::time::Duration;
use serde::Serialize;

use super::Span;

/// One thing that is not as expected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mismatch {
    /// The key that differs.
    pub what: String,
    /// The expected value.
    pub expected: String,
    /// The actual value.
    pub actual: String,
}

/// Gathers mismatches. Nothing that is expected as `None` is checked.
#[derive(Default)]
pub(super) struct Comparison {
    pub mismatches: Vec<Mismatch>,
    /// Put before each key, such as the number of the run.
    pub prefix: String,
}

impl Mismatch {
    /// A mismatch in which `what` should be `expected` and is `actual`.
    pub fn new(what: impl ToString, expected: impl ToString, actual: impl ToString) -> Self {
        Self {
            what: what.to_string(),
            expected: expected.to_string(),
            actual: actual.to_string(),
        }
    }
}

impl Comparison {
    pub fn equal<T: PartialEq + fmt::Display>(&mut self, what: &str, a: Option<T>, b: Option<T>) {
        self.check(what, a, b, T::eq);
    }

    pub fn within(&mut self, what: &str, span: Option<Span>, time: Option<Duration>) {
        self.check(what, span, time, |span, time| span.contains(*time));
    }

    pub fn contains(&mut self, what: &str, part: Option<&str>, text: Option<&str>) {
        self.check(what, part, text, |part, text| text.contains(part));
    }

    pub fn check<E: fmt::Display, A: fmt::Display>(
        &mut self,
        what: &str,
        expected: Option<E>,
        actual: Option<A>,
        agrees: impl Fn(&E, &A) -> bool,
    ) {
        if let Some(expected) = expected
            && !(actual.as_ref()).is_some_and(|actual| agrees(&expected, actual))
        {
            let actual = actual.map_or("(none)".to_owned(), |actual| actual.to_string());
            let what = format!("{}{what}", self.prefix);
            self.mismatches.push(Mismatch::new(what, expected, actual));
        }
    }
}
