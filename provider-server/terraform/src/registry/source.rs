//! The names of a plugin. Each is checked so that it is one plain segment of a URL or a path.

use std::{fmt, str::FromStr};

use reqwest::Url;

use super::ParseError;

/// A registry's host name, with its port unless that is 443.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host(Url);

impl Host {
    pub(super) fn url(&self) -> &Url {
        &self.0
    }
}

impl FromStr for Host {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_plain = |c: char| c.is_alphanumeric() || "-.:[]".contains(c);
        Url::parse(&format!("https://{text}/"))
            .ok()
            .filter(|url| text.chars().all(is_plain) && url.authority().len() <= 255)
            .filter(|url| !url.authority().split('.').any(str::is_empty))
            .map(Self)
            .ok_or(ParseError(
                "a host with no scheme or path, such as registry.example.test",
            ))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.authority())
    }
}

/// `[host/]namespace/name`, in any case. A state file's `provider["host/namespace/name"]` is taken
/// too, with or without a module and an alias.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    host: Option<Host>,
    namespace: String,
    name: String,
}

impl Source {
    /// The registry that the plugin comes from, if the source names one.
    pub fn host(&self) -> Option<&Host> {
        self.host.as_ref()
    }

    /// Who publishes it.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Such as `random`.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for Source {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        const EXPECTED: ParseError =
            ParseError("[HOST/]NAMESPACE/NAME, such as registry.example.test/hashicorp/random");
        let address = match text.rsplit_once("provider[\"") {
            Some((_, rest)) => rest.split_once("\"]").ok_or(EXPECTED)?.0,
            None => text,
        };
        let (host, namespace, name) = match address.split('/').collect::<Vec<_>>()[..] {
            [namespace, name] => (None, namespace, name),
            [host, namespace, name] => (Some(host.parse()?), namespace, name),
            _ => return Err(EXPECTED),
        };
        let is_word = |word: &str| {
            word.len() <= 64
                && word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word
                    .bytes()
                    .all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
        };
        if !is_word(namespace) || !is_word(name) {
            return Err(EXPECTED);
        }
        Ok(Self {
            host,
            namespace: namespace.to_ascii_lowercase(),
            name: name.to_ascii_lowercase(),
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(host) = &self.host {
            write!(f, "{host}/")?;
        }
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// An exact version. A range would let a restart change the plugin, and with it the stored state.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(semver::Version);

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let version = text.strip_prefix('v').unwrap_or(text).parse().ok();
        version
            .filter(|_| text.len() <= 128)
            .map(Self)
            .ok_or(ParseError("an exact version, such as 3.9.0"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The base URL of a network mirror.
#[derive(Clone, Debug)]
pub struct Mirror(Url);

impl Mirror {
    pub(super) fn url(&self) -> &Url {
        &self.0
    }
}

impl FromStr for Mirror {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "https" | "http"))
            .ok_or(ParseError("a URL, such as https://example.test/providers/"))?;
        if url.authority().contains('@') || url.query().is_some() {
            return Err(ParseError(
                "a URL with no login or query; put a token in TF_TOKEN_<host>",
            ));
        }
        Ok(Self(url))
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_source_is_read_as_terraform_writes_it() {
        for (text, normal) in [
            ("HashiCorp/Random", "hashicorp/random"),
            ("Example.Test:443/a/b-c", "example.test/a/b-c"),
            ("127.0.0.1:8443/a/b", "127.0.0.1:8443/a/b"),
            ("café.test/a/b", "xn--caf-dma.test/a/b"),
            (r#"provider["example.test/a/b"]"#, "example.test/a/b"),
            (
                r#"module.m["x"].provider["example.test/a/b"].east"#,
                "example.test/a/b",
            ),
        ] {
            assert_eq!(text.parse::<Source>().unwrap().to_string(), normal);
        }
    }

    #[test]
    fn what_is_no_source_is_refused() {
        for text in [
            "",
            "random",
            "example.test/random",
            "../a/b",
            "a/..",
            "/a/b",
            "a/b/c/d",
            "a/b@1.0.0",
            "https://example.test/a/b",
            "user@example.test/a/b",
            "example.test?/a/b",
            "example.test:99999/a/b",
        ] {
            assert!(text.parse::<Source>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_version_is_exact() {
        let version: Version = "v1.2.3-rc.1".parse().unwrap();
        assert_eq!(version.to_string(), "1.2.3-rc.1");
        for text in ["", "1.2", "~> 1.2.3", "latest", "1.2.3/.."] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_mirror_holds_no_secret() {
        for text in ["https://u:hush@example.test/", "https://example.test/?hush"] {
            let error = text.parse::<Mirror>().unwrap_err().to_string();
            assert!(error.contains("TF_TOKEN_") && !error.contains("hush"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_source_stays_in_its_directory_and_reads_back(
            text in r"([aB1.:%@\\é。-]{0,4}/)?[aB1._-]{0,2}/[aB1._-]{0,2}",
        ) {
            if let Ok(source) = text.parse::<Source>() {
                let shown = source.to_string();
                let parts = Path::new(&shown).components();
                let plain = parts.filter(|part| matches!(part, Component::Normal(_)));
                prop_assert_eq!(plain.count(), text.split('/').count());
                prop_assert_eq!(shown.parse::<Source>().unwrap(), source);
            }
        }
    }
}
