//! Tells a create that was refused from one whose answer never came.
//!
//! A plugin gives no state for either, and only its words differ. Terraform leaves the choice to the
//! person who runs it again. Here a wrong "refused" would make a new resource at every retry, while
//! a wrong doubt only asks a person.

const WORDS: [&str; 17] = [
    "500",
    "502",
    "503",
    "504",
    "canceled",
    "cancelled",
    "deadline",
    "eof",
    "internalerror",
    "internalfailure",
    "internalservererror",
    "polling",
    "serviceunavailable",
    "timed",
    "timeout",
    "waiting",
    "goaway",
];
const PHRASES: [&str; 6] = [
    "broken pipe",
    "connection reset",
    "connection lost",
    "giving up after",
    "internal server error",
    "bad connection",
];
/// Go's words for a connection that was never made.
const NEVER_SENT: [&str; 2] = ["connection refused", "no such host"];

pub(super) fn may_have_had_effect(message: &str) -> bool {
    let message = message.to_lowercase();
    let mut words = message.split(|c: char| !c.is_alphanumeric());
    let is_first_contact = NEVER_SENT.iter().any(|phrase| message.contains(phrase))
        && !["waiting", "polling", "reading"]
            .iter()
            .any(|later| message.contains(later));
    !is_first_contact
        && (words.any(|word| WORDS.contains(&word))
            || PHRASES.iter().any(|phrase| message.contains(phrase)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_answer_is_in_doubt_and_a_refusal_is_not() {
        for lost in [
            r#"Post "http://api.example.test/things": EOF"#,
            "read tcp 10.0.0.1:443: read: connection reset by peer",
            "unexpected response code '504'",
            "timeout while waiting for state to become 'ready'",
            "Error waiting to create Instance: dial tcp: connection refused",
            "context deadline exceeded",
            "Client.Timeout exceeded while awaiting headers",
            "StatusCode: 500, api error InternalFailure",
        ] {
            assert!(may_have_had_effect(lost), "{lost}");
        }
        for refused in [
            "StatusCode: 403, RequestID: 5004e0f, api error AccessDenied",
            r#"pq: role "app" already exists"#,
            "giving up after 1 attempt(s): dial tcp 127.0.0.1:1: connect: connection refused",
        ] {
            assert!(!may_have_had_effect(refused), "{refused}");
        }
    }
}
