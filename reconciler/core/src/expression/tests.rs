use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::{any_json, seeded};

const PASSWORD: &str = "hunter2-p@ss/w:rd";

fn scope() -> Scope {
    let mut scope = Scope::default();
    scope.bind("password", PASSWORD.into(), true);
    scope.bind("bucket", json!({"id": "b-1", "size": 3}), false);
    scope.bind("many", (0..2000).collect(), false);
    scope.bind("long", "a".repeat(200_000).into(), false);
    let outputs = json!({"host": "db", "password": PASSWORD});
    scope.bind_secret_but("outputs", outputs, ["host".to_owned()].into());
    scope
}

fn value(source: &str) -> Value {
    match evaluate(source, &scope()) {
        Ok(result) => result.value,
        Err(error) => json!({"failed": source, "because": error.to_string()}),
    }
}

fn fault(source: &str) -> String {
    let error = evaluate(source, &scope()).err();
    error.map_or_else(|| "no error".into(), |error| error.to_string())
}

fn with(input: &Value, source: &str) -> Value {
    let mut scope = Scope::default();
    scope.bind("x", input.clone(), false);
    evaluate(source, &scope).unwrap().value
}

#[test]
fn operators_macros_and_functions_follow_cel() {
    for (source, expected) in [
        ("1 + 2 * 3 - -4 % 3", json!(8)),
        ("-bucket.size / 2", json!(-1)),
        ("bucket.size == 3.0 && 2u < 3 && !(1 >= 2)", json!(true)),
        ("has(bucket.zone) ? bucket.zone : 'none'", json!("none")),
        ("['id' in bucket, 4 in [1, 2]]", json!([true, false])),
        ("bucket['id'] + ['x', 'y'][1]", json!("b-1y")),
        ("bucket.nope || true", json!(true)),
        ("[0, 1].exists(n, 1 / n == 1)", json!(true)),
        ("[0, 1].all(n, 1 / n == 2)", json!(false)),
        ("[[].all(n, n), [].exists(n, n)]", json!([true, false])),
        ("[1, 2, 3].exists_one(n, n > 2)", json!(true)),
        ("[1, 2, 3].filter(n, n > 1).map(n, n * n)", json!([4, 9])),
        ("[1, 2].map(n, n > 1, [3].map(m, m + n))", json!([[5]])),
        ("many.map(n, n + 1).filter(n, n > 1999)", json!([2000])),
        (
            "[size('é'), size(bytes('é')), bucket.size()]",
            json!([1, 2, 2]),
        ),
        (
            "' A,b '.trim().lowerAscii().split(',').join('-')",
            json!("a-b"),
        ),
        (
            "'aaa'.replace('a', 'b', 2).replace('b', 'c', -1)",
            json!("cca"),
        ),
        (
            "'abc'.substring(1).upperAscii() + 'abc'.charAt(0)",
            json!("BCa"),
        ),
        (
            "['aba'.indexOf('a'), 'aba'.lastIndexOf('a')]",
            json!([0, 2]),
        ),
        (
            "'ab'.startsWith('a') && 'ab'.endsWith('b') && 'ab'.contains('b')",
            json!(true),
        ),
        (r"bucket.id.matches('^\\w-[0-9]+$')", json!(true)),
        (
            "string(base64.decode(base64.encode('é')) + b'!')",
            json!("é!"),
        ),
        (
            "[string(1), string(true), int('7'), uint(2), double(1)]",
            json!(["1", "true", 7, 2, 1.0]),
        ),
        (
            "string(timestamp('2030-01-01T00:00:00Z') + duration('1h'))",
            json!("2030-01-01T01:00:00+00:00"),
        ),
        (
            "fromJson('{\"a\": [1]}').a[0] // it's ((( a comment",
            json!(1),
        ),
        (
            "urlEncode('a b+c@d:e/f%~é')",
            json!("a%20b%2Bc%40d%3Ae%2Ff%25~%C3%A9"),
        ),
    ] {
        assert_eq!(value(source), expected, "{source}");
    }
}

#[test]
fn every_form_of_string_keeps_its_quotes_and_backslashes() {
    for (source, expected) in [
        (r#"'\"a\" \'b\' \\n\n'"#, "\"a\" 'b' \\n\n"),
        (r#""\'a\' \"b\"""#, "'a' \"b\""),
        ("'''it's\n\"so\"'''", "it's\n\"so\""),
        (r"r'\d\' + ''", r"\d\"),
        (
            "'((((((((((((((((((((((((((((((((((((((((!!'.substring(40)",
            "!!",
        ),
    ] {
        assert_eq!(value(source), expected, "{source}");
    }
}

#[test]
fn maps_are_written_and_gone_over_in_the_order_of_their_keys() {
    let map = "{'e': 1, 'b': {'z': 1, 'y': 2}, 'd': 3, 'a': 4, 'c': 5}";
    assert_eq!(
        value(&format!("toJson({map})")),
        r#"{"a":4,"b":{"y":2,"z":1},"c":5,"d":3,"e":1}"#
    );
    assert_eq!(value(&format!("{map}.map(key, key).join()")), "abcde");
}

#[test]
fn a_mistake_is_an_error_that_says_what_is_wrong() {
    for (source, expected) in [
        ("", "syntax error at 1:1"),
        ("1 +", "syntax error at 1:4"),
        ("'a", "a string is not closed"),
        ("(1", "a bracket is not closed"),
        ("!!true", "two signs in a row"),
        ("- - bucket.size", "two signs in a row"),
        ("Thing{a: 1}", "no message types"),
        ("bucket.zone", "lacks the key \"zone\""),
        ("bucket.id.zone", "type string has no field \"zone\""),
        ("'a' + 1", "`+` cannot take (string, int)"),
        (
            "'a'.trim(1)",
            "trim cannot take (string, int); it takes (string)",
        ),
        ("[1].join()", "list of strings"),
        ("false ? nope() : 1", "unknown function \"nope\""),
        ("9223372036854775807 + 1", "overflows"),
        ("-(-9223372036854775808)", "overflows"),
        ("[1][-1]", "past the end"),
        ("{'a': 1, 'a': 2}", "same key twice"),
        ("{1: 2}", "only strings as keys"),
        ("1.0 / 0.0", "no infinity"),
        (r"string(b'\xff')", "not UTF-8"),
        ("[0].all(n, 1 / n == 1)", "division by zero"),
    ] {
        assert!(
            fault(source).contains(expected),
            "{source}: {}",
            fault(source)
        );
    }
}

#[test]
fn an_unknown_name_is_reported_with_those_in_scope() {
    let error = evaluate("true ? 1 : bukket.id", &scope()).err().unwrap();
    let start = format!("unknown name {};", super::quote("bukket"));
    assert!(error.to_string().starts_with(&start));
    assert!(
        error
            .to_string()
            .ends_with("are bucket, long, many, outputs, password")
    );
    let error = evaluate("1 / 0", &scope()).err().unwrap();
    assert!(!error.to_string().contains("unknown name"));
    let names = names_in("a.map(x, x + b) + [base64.encode(c)]").unwrap();
    assert_eq!(Vec::from_iter(names), ["a", "b", "c"]);
}

#[test]
fn a_result_is_secret_if_the_expression_mentions_a_secret() {
    for (source, secret) in [
        ("bucket.id", false),
        ("size(password)", true),
        ("true ? 'a' : password", true),
        ("[1].map(password, password)", false),
        ("[password].map(password, 1)", true),
        ("[[1].map(password, 1), password]", true),
        ("{password: 1}", true),
        ("outputs.host + outputs['host']", false),
        ("outputs.password", true),
        ("outputs['ho' + 'st']", true),
        ("[outputs][0].host", true),
        ("{'host': outputs}.host", true),
    ] {
        assert_eq!(
            evaluate(source, &scope()).unwrap().secret,
            secret,
            "{source}"
        );
    }
}

#[test]
fn no_error_quotes_a_value() {
    for source in [
        "int(S)",
        "S + 1",
        "S < 1",
        "bucket[S]",
        "S.x",
        "[1][S]",
        "timestamp(S)",
        "duration(S)",
        "fromJson(S)",
        "base64.decode(S)",
        "'a'.matches(S + '(')",
        "{S: 1, S: 2}",
        "{[S]: 1}",
        "[[S]].join()",
        "S.map(x, x)",
        "S ? 1 : 2",
        "S.substring(99)",
    ] {
        let message = fault(&source.replace('S', "password.upperAscii()"));
        assert_ne!(message, "no error", "{source}");
        assert!(!message.to_lowercase().contains("hunter"), "{message}");
    }
}

#[test]
fn an_expression_past_a_limit_is_refused_with_the_limit() {
    let (work, size) = ("units of work", "limit of 1048576 bytes");
    let nest = |open: &str, close: &str, n| format!("{}1{}", open.repeat(n), close.repeat(n));
    for (source, expected) in [
        (format!("'{}'", "a".repeat(MAX_SOURCE_BYTES)), "16384 bytes"),
        (nest("(", ")", 5000), "32 brackets"),
        (nest("[", "", 33), "32 brackets"),
        (nest("1 + ", "", 4000), "250 operators"),
        (nest("a?b:", "", 4000), "250 operators"),
        (format!("a{}", ".a".repeat(8000)), "250 operators"),
        (format!("a{}", "[0]".repeat(5000)), "250 operators"),
        (
            nest("(", &format!("{})", "+1".repeat(200)), 30),
            "250 operators",
        ),
        ("many.all(a, many.all(b, many.all(c, true)))".into(), work),
        ("many.exists(a, many.exists(b, a.x)) || true".into(), work),
        ("many.all(a, long == long)".into(), work),
        ("long.indexOf(long.substring(100000) + 'b')".into(), work),
        ("long.matches('(a{1,30}){1,30}b')".into(), work),
        ("'a'.matches('((a{99}){99}){99}')".into(), "once compiled"),
        (format!("['ab']{}", ".map(s, s + s)".repeat(60)), size),
        (format!("[1]{}", ".map(x, [x, x])".repeat(60)), size),
        (format!("['\"']{}", ".map(s, toJson(s))".repeat(60)), size),
        ("long.replace('', long)".into(), size),
        ("long.split('')".into(), size),
        ("many.map(n, '').join(long)".into(), size),
        (
            format!("[1]{}", ".map(x, [[[[x]]]])".repeat(20)),
            "64 levels",
        ),
        (
            format!("[1]{}", ".map(x, [[[[x]]]])".repeat(60)),
            "128 levels",
        ),
    ] {
        let message = fault(&source);
        assert!(message.contains(expected), "{source:.60}: {message}");
    }
}

#[test]
fn the_largest_expressions_within_the_limits_run() {
    assert_eq!(value(&format!("{}1", "1 + ".repeat(250))), 251);
    let nested = format!("{}1{}", "-(1 * 1 * 1 * ".repeat(32), ")".repeat(32));
    assert_eq!(value(&nested), 1);
    assert_eq!(value(&format!("{}1", "false ? 0 : ".repeat(125))), 1);
    assert_eq!(value(&format!("size([{}1])", "1,".repeat(8000))), 8001);
}

#[test]
fn malformed_source_cannot_get_past_the_limit_on_depth() {
    for piece in [
        "1+,", "1+)", "1,+", "a,.", "a,?a:", "a?a:a,", "[0],", "(a]", "a a",
    ] {
        let source = format!("({}1)", piece.repeat(16_000 / piece.len()));
        assert_ne!(fault(&source), "no error", "{piece}");
    }
}

#[test]
fn a_panic_becomes_an_error() {
    let failed = isolated::<()>(|| std::panic::resume_unwind(Box::new(PASSWORD)));
    assert_eq!(
        failed.unwrap_err().to_string(),
        "the CEL library failed on this expression"
    );
}

#[test]
fn an_as_must_be_an_identifier_that_is_not_reserved() {
    for name in ["bucket", "_a1", "roleArn", "size"] {
        assert_eq!(check_name(name), Ok(()));
        assert!(names_in(name).unwrap().contains(name));
    }
    for name in ["", "1a", "a-b", "a.b", "é", &"a".repeat(64)] {
        assert!(
            check_name(name)
                .unwrap_err()
                .to_string()
                .contains("not a name")
        );
    }
    for name in ["self", "outputs", "in", "null", "namespace"] {
        assert!(
            check_name(name)
                .unwrap_err()
                .to_string()
                .contains("reserved")
        );
    }
}

fn any_token() -> impl Strategy<Value = &'static str> {
    let tokens = "( ) [ ] { } , . : ? + - ! == && in 1 1u 'a' ' \" r b \\ é password bucket x \
                  .map(x, .all(x, has( toJson( int( .split( true null //";
    prop::sample::select(tokens.split_whitespace().collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn integers_stay_exact(signed: i64, unsigned: u64) {
        let numbers = json!([signed, unsigned, i64::MIN, u64::MAX]);
        prop_assert_eq!(&with(&numbers, "x"), &numbers);
        prop_assert_eq!(&with(&numbers, "fromJson(toJson(x))"), &numbers);
        let literals = format!("[{signed}, {unsigned}u] == [x[0], x[1]]");
        prop_assert_eq!(with(&numbers, &literals), true);
    }

    #[test]
    fn to_json_is_the_sorted_document(mut document in any_json()) {
        let text = with(&document, "toJson(x)");
        document.sort_all_objects();
        prop_assert_eq!(text, document.to_string());
    }

    #[test]
    fn url_encode_leaves_nothing_that_a_url_gives_meaning_to(text in "[ -~é\n😀]{0,20}") {
        let encoded = with(&text.as_str().into(), "urlEncode(x)");
        let encoded = encoded.as_str().unwrap();
        prop_assert!(encoded.chars().all(|c| c.is_ascii_alphanumeric() || "-._~%".contains(c)));
        let decoded = percent_encoding::percent_decode_str(encoded).decode_utf8().unwrap();
        prop_assert_eq!(decoded, text);
    }

    #[test]
    fn a_json_string_is_a_literal_for_the_same_text(text in "[ -~é\n😀]{0,20}") {
        prop_assert_eq!(value(&json!(text).to_string()), text);
    }

    #[test]
    fn any_source_ends_and_shows_a_secret_only_in_a_secret_result(
        tokens in prop::collection::vec(any_token(), 0..8),
    ) {
        let shown = match evaluate(&tokens.concat(), &scope()) {
            Ok(result) if result.secret => String::new(),
            Ok(result) => result.value.to_string(),
            Err(error) => error.to_string(),
        };
        prop_assert!(!shown.contains("hunter"), "{}", shown);
    }
}
