//! The names that users see. They are part of every stored object, so these rules must not change,
//! and a type's names owe nothing to the other types unless two would be the same.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use super::Mode;

const MAX_KIND_LEN: usize = 59;
const SUFFIX_LEN: usize = 6;
/// Names that the reconciler or Kubernetes' clients read as something else.
const TAKEN: [&str; 4] = ["ProviderConfig", "ClusterProviderConfig", "List", "Status"];

pub(crate) fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    match words.next() {
        Some(first) if !first.is_empty() => first.to_owned() + &capitalized(words),
        _ => name.to_owned(),
    }
}

fn capitalized<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut text = String::new();
    for word in words {
        let mut chars = word.chars();
        text.extend(chars.next().map(|first| first.to_ascii_uppercase()));
        text.extend(chars);
    }
    text
}

fn plural(kind: &str) -> String {
    let word = kind.to_ascii_lowercase();
    match word.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"]
            .iter()
            .any(|end| word.ends_with(end)) =>
        {
            word + "es"
        }
        _ => word + "s",
    }
}

/// Gives each type of one plugin a kind and a plural of its own.
#[derive(Default)]
pub(super) struct Namer {
    plurals: HashSet<String>,
}

impl Namer {
    pub(super) fn name(&mut self, mode: Mode, type_name: &str) -> (String, String) {
        let words = |text: &str| capitalized(text.split(|c: char| !c.is_ascii_alphanumeric()));
        let short = words(
            type_name
                .split_once('_')
                .map_or(type_name, |(_, rest)| rest),
        );
        let is_fit = short.starts_with(char::is_alphabetic) && !TAKEN.contains(&&*short);
        let mut kind = match mode {
            Mode::Data => format!("Data{short}"),
            Mode::Managed if is_fit => short,
            Mode::Managed => words(type_name),
        };
        if kind.len() > MAX_KIND_LEN || self.plurals.contains(&plural(&kind)) {
            kind.truncate(MAX_KIND_LEN - SUFFIX_LEN);
            kind.push_str(&hex::encode(Sha256::digest(type_name))[..SUFFIX_LEN]);
        }
        let plural = plural(&kind);
        self.plurals.insert(plural.clone());
        (kind, plural)
    }
}

/// The `NAME` in a file name like `terraform-provider-NAME_v1.2.3_x5`.
pub(crate) fn of_program(file_name: &str) -> Option<&str> {
    file_name
        .strip_prefix("terraform-provider-")?
        .split(['_', '.'])
        .next()
}

pub(crate) fn is_dns_label(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&name.len()) && name.chars().all(is_allowed) && name.trim_matches('-') == name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_has_a_fixed_kind_and_plural() {
        let long = format!("aws_{}", "very_".repeat(20));
        let mut namer = Namer::default();
        for (mode, type_name, kind, plural) in [
            (Mode::Managed, "random_password", "Password", "passwords"),
            (Mode::Managed, "aws_iam_policy", "IamPolicy", "iampolicies"),
            (
                Mode::Managed,
                "tls_private_key",
                "PrivateKey",
                "privatekeys",
            ),
            (Mode::Managed, "aws_kms_alias", "KmsAlias", "kmsaliases"),
            (Mode::Managed, "x_3d_model", "X3dModel", "x3dmodels"),
            (
                Mode::Managed,
                "x_provider_config",
                "XProviderConfig",
                "xproviderconfigs",
            ),
            (Mode::Managed, "x_data_set", "DataSet", "datasets"),
            (Mode::Data, "http", "DataHttp", "datahttps"),
            (Mode::Data, "x_set", "DataSet6acee3", "dataset6acee3s"),
        ] {
            let given = namer.name(mode, type_name);
            assert_eq!((&*given.0, &*given.1), (kind, plural));
        }
        let [a, b] = ["a", "b"].map(|end| namer.name(Mode::Managed, &(long.clone() + end)).0);
        assert!(a != b && a.len() == MAX_KIND_LEN, "{a} {b}");
    }

    #[test]
    fn fields_are_camel_case() {
        for (name, key) in [
            ("private_key_pem", "privateKeyPem"),
            ("ipv6_cidr_block", "ipv6CidrBlock"),
            ("_hidden", "_hidden"),
        ] {
            assert_eq!(camel_case(name), key);
        }
    }
}
