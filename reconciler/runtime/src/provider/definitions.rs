//! Reads a provider's schemas, and makes their CRDs.

use std::{sync::Arc, time::Duration};

use windlass_core::{
    api::ConfigKind,
    crd::{self, Aliases, Api, Crd, Neighbours},
    schema::{Column, Kind, Schema, SecretOutput, Shape},
};
use windlass_proto::v1::{DescribeResponse, GetSchemaResponse, KindSummary};

const MAX_SETTLE_WINDOW: Duration = Duration::from_hours(1);

/// Turns what one provider answers into what the reconciler would install for it.
pub struct Definitions {
    group: String,
    version: String,
    neighbours: Neighbours,
}

pub struct Config {
    pub(super) text: String,
    pub schema: Schema,
    /// In the order of [`ConfigKind::ALL`].
    pub crds: Vec<Crd>,
}

pub struct Served {
    pub kind: Arc<Kind>,
    pub crd: Crd,
    /// Of its schemas, as text and with their references expanded.
    pub(super) schema_bytes: usize,
}

impl Definitions {
    pub fn new(described: &DescribeResponse) -> Self {
        let kinds = described.kinds.iter();
        Self {
            group: described.group.clone(),
            version: described.version.clone(),
            neighbours: Neighbours::new(kinds.map(|kind| (&*kind.kind, &*kind.plural))),
        }
    }

    pub fn config(&self, schema_json: &str) -> Result<Config, String> {
        let schema = Schema::parse(schema_json)?;
        let crds = ConfigKind::ALL
            .iter()
            .map(|kind| crd::config(self.api(), *kind, &schema.shape));
        Ok(Config {
            text: schema_json.to_owned(),
            crds: crds.collect::<Result<_, _>>()?,
            schema,
        })
    }

    /// A large schema takes long enough to block a thread.
    pub fn kind(&self, summary: KindSummary, answer: GetSchemaResponse) -> Result<Served, String> {
        let text_bytes = answer.input_schema_json.len() + answer.output_schema_json.len();
        let kind = read_kind(summary, answer)?;
        Ok(Served {
            schema_bytes: text_bytes + kind.inputs.shape.weight() + kind.outputs.weight(),
            crd: crd::managed(self.api(), &kind)?,
            kind: Arc::new(kind),
        })
    }

    /// The other names that a kind's CRD gets. They can change when the provider gains a kind.
    pub fn aliases(&self, kind: &str, plural: &str) -> Aliases {
        self.neighbours.aliases(kind, plural)
    }

    fn api(&self) -> Api<'_> {
        Api {
            group: &self.group,
            version: &self.version,
            neighbours: &self.neighbours,
        }
    }
}

/// Such a name goes into URLs.
pub(super) fn is_label(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && !text.ends_with('-')
        && text
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn read_kind(summary: KindSummary, answer: GetSchemaResponse) -> Result<Kind, String> {
    if !is_label(&summary.plural) {
        return Err("its plural must be lower-case letters and digits".into());
    }
    let settle_window = Duration::try_from(answer.settle_window.unwrap_or_default())
        .ok()
        .filter(|window| *window <= MAX_SETTLE_WINDOW)
        .ok_or("its settle_window must be from 0 to 1 hour")?;
    let secret_outputs = answer
        .secret_outputs
        .into_iter()
        .map(|output| SecretOutput {
            key: output.key,
            description: output.description,
            plain: output.plain,
        });
    let columns = answer.columns.into_iter().filter_map(|column| {
        Some(Column {
            path: column.path.parse().ok()?,
            name: column.name,
        })
    });
    Ok(Kind {
        name: summary.kind,
        plural: summary.plural,
        digest: summary.schema_digest,
        inputs: Schema::parse(&answer.input_schema_json)
            .map_err(|fault| format!("input_schema_json: {fault}"))?,
        outputs: Shape::parse(&answer.output_schema_json)
            .map_err(|fault| format!("output_schema_json: {fault}"))?,
        secret_outputs: secret_outputs.collect(),
        columns: columns.collect(),
        keeps_state: answer.keeps_state,
        create_repeatable: answer.create_repeatable,
        read_only: answer.read_only,
        settle_window,
    })
}

#[cfg(test)]
mod tests {
    use super::is_label;

    #[test]
    fn a_plural_or_version_is_a_dns_label() {
        assert!(["v1", "iam-roles"].into_iter().all(is_label));
        for text in ["", "1v", "v1-", "V1", "a/b", &"a".repeat(64)] {
            assert!(!is_label(text), "{text}");
        }
    }
}
