//! Finds what an API said of an error besides its cause: its code, and when to try again.

use runwarden_sdk::time::{Duration, hours};

use super::classify::is_known_code;
use super::message::{Message, without_command};

/// What the SDKs of AWS, Azure and Google, gRPC, OAuth and Kubernetes put before a code, each with
/// what they put after it. An empty ending stands for any.
const AROUND_CODE: [(&str, &str); 10] = [
    ("api error ", ":"),
    ("with error: ", ":"),
    ("error occurred (", ")"),
    ("from server (", ")"),
    ("code=\"", "\""),
    ("code: \"", "\""),
    ("error code: ", ""),
    ("error: code = ", " "),
    ("\"code\":", "\""),
    ("\"reason\":", "\""),
];
const MAX_CODE: usize = 80;

/// What comes before a length of time to wait, with `_` and `-` read as spaces.
const BEFORE_DELAY: [&str; 9] = [
    "retry after",
    "retryafter",
    "retry delay",
    "retrydelay",
    "retry in",
    "try again after",
    "try again in",
    "reset in",
    "wait",
];
/// A longer time is more likely a date or an id.
const MAX_DELAY: Duration = hours(7 * 24);

/// The provider's code in one error's message, as the provider spells it.
pub fn code(message: &str) -> Option<String> {
    let text = without_command(message).replace("\\\"", "\"");
    let found = marked_code(&text).or_else(|| aws_exception(&text));
    let found = found.or_else(|| google_reason(&text));
    found.or_else(|| known_code(&text)).map(str::to_owned)
}

/// The longest time that a text asks the caller to wait.
pub fn retry_after(text: &str) -> Option<Duration> {
    let text = text.to_ascii_lowercase().replace(['_', '-'], " ");
    let text = text.as_str();
    let hints = BEFORE_DELAY.iter().flat_map(|&phrase| {
        // Only a header or a field leaves out the unit, which is then seconds.
        let is_field = phrase.ends_with("retry after") || phrase == "retryafter";
        let found = text.match_indices(phrase);
        found.filter_map(move |(at, _)| delay(&text[at + phrase.len()..], is_field))
    });
    hints.filter(|hint| *hint <= MAX_DELAY).max()
}

fn marked_code(text: &str) -> Option<&str> {
    let lower = text.to_ascii_lowercase();
    AROUND_CODE.iter().find_map(|(before, after)| {
        lower.match_indices(before).find_map(|(at, _)| {
            code_before(
                text[at + before.len()..].trim_start_matches([' ', '"']),
                after,
            )
        })
    })
}

/// An error that AWS's SDK has a type for follows the ids of the request.
fn aws_exception(text: &str) -> Option<&str> {
    let mut parts = text.split_once("RequestID: ")?.1.split(", ").skip(1);
    code_before(parts.find(|part| !part.starts_with("HostID: "))?, ":")
}

/// Google's libraries end a message with a comma and its reason.
fn google_reason(text: &str) -> Option<&str> {
    let line = text.split_once("googleapi: Error ")?.1.lines().next()?;
    let reason = line.rsplit_once(", ")?.1.trim_end();
    let is_word = reason.chars().all(|c| c.is_ascii_alphabetic());
    (is_word && (3..=MAX_CODE).contains(&reason.len())).then_some(reason)
}

/// A code that the patterns know, wherever the message has it outside of a name.
fn known_code(text: &str) -> Option<&str> {
    let message = Message::new(text);
    let mut codes = message.codes.iter().chain(&message.stray_codes);
    let code = codes.find(|code| is_known_code(code))?;
    let mut words = text
        .split(|c| !is_in_code(c))
        .map(|it| it.trim_matches('.'));
    let word = words.find(|word| word.replace('_', "").eq_ignore_ascii_case(code))?;
    code_before(word, "")
}

/// The code that a text begins with, if `after` follows it.
fn code_before<'a>(text: &'a str, after: &str) -> Option<&'a str> {
    let (word, rest) = text.split_at(text.find(|c| !is_in_code(c)).unwrap_or(text.len()));
    let is_code = word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.contains(|c: char| c.is_ascii_uppercase() || c == '_')
        && (3..=MAX_CODE).contains(&word.len());
    (is_code && rest.starts_with(after)).then_some(word.trim_end_matches('.'))
}

fn is_in_code(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._".contains(character)
}

/// The length of time that a text begins with, as in `: 30`, ` '17' seconds` or ` 1m30s`.
fn delay(text: &str, is_field: bool) -> Option<Duration> {
    let is_filler = |c: char| c.is_whitespace() || ":=\"'\\[".contains(c);
    let text = text.trim_start_matches(is_filler);
    let text = text.strip_prefix("seconds").unwrap_or(text);
    let text = text.trim_start_matches(is_filler);
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '.';
    let (amount, rest) = text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len()));
    let amount = amount.trim_end_matches('.');
    if amount.parse::<f64>().is_err() {
        return amount.parse().ok();
    }
    let next = rest.trim_start_matches([' ', '\'', '"']);
    let unit = next.split(|c| !is_in_word(c)).next().unwrap_or_default();
    // The rest of a date or of a time of day.
    let goes_on = rest.starts_with(':') || unit.starts_with(|c: char| c.is_ascii_digit());
    let with_unit = format!("{amount}{}", unit.trim_end_matches('.')).parse();
    match with_unit {
        _ if goes_on => None,
        Ok(delay) => Some(delay),
        Err(_) => format!("{amount}s").parse().ok().filter(|_| is_field),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_found_where_each_provider_puts_it() {
        #[rustfmt::skip]
        let cases = [
            ("ThrottlingException", "operation error SSM: GetParameter, https response error StatusCode: 400, RequestID: 7c1e, api error ThrottlingException: slow down"),
            ("InvalidAMIID.NotFound", "StatusCode: 400, RequestID: 7c1e, api error InvalidAMIID.NotFound: no"),
            ("NoSuchKey", "operation error S3: GetObject, StatusCode: 404, RequestID: 7c, HostID: a/b=, NoSuchKey: "),
            ("RequestLimitExceeded", "creating Subnet: RequestLimitExceeded: Request limit exceeded.\n\tstatus code: 503"),
            ("SlowDown", "An error occurred (SlowDown) when calling the PutObject operation"),
            ("OperationNotAllowed", "unexpected status 409 (409 Conflict) with error: OperationNotAllowed: no cores"),
            ("TooManyRequests", "Service returned an error. Status=429 Code=\"TooManyRequests\" Message=\"wait\""),
            ("ZonalAllocationFailed", "polling failed:\n\nStatus: \"Failed\"\nCode: \"ZonalAllocationFailed\"\nMessage: \"no\""),
            ("rateLimitExceeded", "googleapi: Error 429: buckets, too fast, rateLimitExceeded"),
            ("PermissionDenied", "rpc error: code = PermissionDenied desc = the caller may not"),
            ("GCE_STOCKOUT", "Error waiting for creating GKE NodePool: [GCE_STOCKOUT]: 2 were not made"),
            ("", "operation error IAM: GetRole, https response error StatusCode: 0, RequestID: , request send failed"),
            ("", "googleapi: Error 429: wait, and try later"),
            ("", "reading Alarm (SlowDown): it has exit code: 3"),
            ("", "Error running command 'echo api error Fake: x': exit status 1. Output: no"),
        ];
        for (expected, text) in cases {
            assert_eq!(code(text).unwrap_or_default(), expected, "{text}");
        }
    }

    #[test]
    fn a_hint_is_a_length_of_time_after_words_that_ask_to_wait() {
        let cases = [
            (Some(30), "HTTP 429\nRetry-After: 30\nServer: x"),
            (Some(17), "Please try again after '17' seconds."),
            (
                Some(300),
                "wait 20 seconds, or rather try again in 5 minutes.",
            ),
            (Some(13), r#"{"retryDelay": "12.5s"}"#),
            (Some(5), r#"{\"retryAfterSeconds\":5}"#),
            (Some(750), "API rate limit exceeded [rate reset in 12m30s]"),
            (None, "retry after 2027-01-04T12:00:00Z"),
            (None, "retry after 12:30"),
            (None, "Retry-After: Mon, 04 Jan 2027 12:00:00 GMT"),
            (None, "retry after 99999999999999999999999"),
            (None, "timeout while waiting 40m0s; wait 3 more times"),
        ];
        for (expected, text) in cases {
            assert_eq!(retry_after(text).map(Duration::as_secs), expected, "{text}");
        }
    }
}
