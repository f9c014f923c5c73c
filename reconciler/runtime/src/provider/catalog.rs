//! What a provider says of itself: `Describe`, and `GetSchema` for the kinds that are switched on.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use windlass_core::{
    api::{ConfigKind, ProviderSpec},
    crd::{self, Api, Crd},
    glob,
    inputs::Inputs,
    problem::{Problem, Reason},
    redact::Redactor,
    schema::{Column, Kind, Schema, SecretOutput, Shape},
};
use windlass_proto::v1::{
    Capabilities, DescribeRequest, DescribeResponse, GetSchemaRequest, GetSchemaResponse,
    KindSummary,
};

use super::{Client, errors};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SCHEMA_BYTES: usize = 32 << 20;
const MAX_SETTLE_WINDOW: Duration = Duration::from_hours(1);
const MAX_INSTANCE_BYTES: usize = 128;

pub struct Catalog {
    pub version: String,
    pub instance: String,
    pub capabilities: Capabilities,
    pub config: Option<Arc<Config>>,
    /// The kinds that are switched on, or why one cannot be served.
    pub kinds: BTreeMap<String, Result<Arc<Served>, String>>,
}

pub struct Config {
    text: String,
    pub schema: Schema,
    pub crds: Vec<Crd>,
}

pub struct Served {
    pub kind: Arc<Kind>,
    pub crd: Crd,
}

impl Catalog {
    /// Asks only for the schemas that `known` does not already have.
    pub async fn fetch(
        client: &Client,
        spec: &ProviderSpec,
        known: Option<&Self>,
    ) -> Result<Self, Problem> {
        let mut client = client.clone().max_decoding_message_size(MAX_SCHEMA_BYTES);
        let described = errors::within(TIMEOUT, DescribeRequest {}, |request| {
            client.describe(request)
        })
        .await
        .map_err(|status| unavailable(&errors::from_status(&status, &Inputs::default()).message))?;
        check(&described, spec)?;
        let api = Api {
            group: &spec.group,
            version: &described.version,
        };
        let known = known.filter(|known| known.version == described.version);

        let config = match (
            &described.config_schema_json,
            known.and_then(|known| known.config.as_ref()),
        ) {
            (text, _) if text.is_empty() => None,
            (text, Some(config)) if config.text == *text => Some(config.clone()),
            (text, _) => Some(Arc::new(read_config(api, text).map_err(|fault| {
                unavailable(&errors::nonsense(format_args!("config_schema_json: {fault}")).message)
            })?)),
        };

        let mut kinds = BTreeMap::new();
        for summary in described
            .kinds
            .iter()
            .filter(|summary| glob::any_matches(&spec.kinds, &summary.kind))
        {
            let unchanged = known
                .and_then(|known| known.kinds.get(&summary.kind)?.as_ref().ok())
                .filter(|served| {
                    (&served.kind.digest, &served.kind.plural)
                        == (&summary.schema_digest, &summary.plural)
                });
            let served = match unchanged {
                Some(served) => Ok(served.clone()),
                None => fetch_kind(&mut client, api, summary).await?.map(Arc::new),
            };
            kinds.insert(tidy(&summary.kind), served.map_err(|fault| tidy(&fault)));
        }
        Ok(Self {
            version: described.version,
            instance: described.instance_id,
            capabilities: described.capabilities.unwrap_or_default(),
            config,
            kinds,
        })
    }

    pub fn crds(&self) -> impl Iterator<Item = &Crd> {
        let configs = self.config.iter().flat_map(|config| &config.crds);
        configs.chain(self.kinds.values().flatten().map(|served| &served.crd))
    }

    /// For each kind that is served, configs included, a text that changes when its schema does.
    pub fn digests(&self) -> BTreeMap<&str, &str> {
        let served = self
            .kinds
            .values()
            .flatten()
            .map(|served| (&*served.kind.name, &*served.kind.digest));
        let configs = self
            .config
            .iter()
            .flat_map(|config| ConfigKind::ALL.map(|kind| (kind.name(), &*config.text)));
        served.chain(configs).collect()
    }
}

fn tidy(text: &str) -> String {
    Redactor::default().message(text)
}

fn unavailable(message: &str) -> Problem {
    Problem::transient(
        Reason::ProviderUnavailable,
        format!("describe failed: {}", tidy(message)),
    )
}

/// Such a name goes into URLs.
fn is_label(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && text
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn check(described: &DescribeResponse, spec: &ProviderSpec) -> Result<(), Problem> {
    if described.group != spec.group {
        return Err(Problem::invalid(format!(
            "spec.group is {}, but the provider at spec.endpoint serves {:?}; correct one of them",
            spec.group,
            tidy(&described.group)
        )));
    }
    let fault = if !is_label(&described.version) {
        "version must be like v1"
    } else if !(1..=MAX_INSTANCE_BYTES).contains(&described.instance_id.len()) {
        "instance_id must have 1 to 128 bytes"
    } else {
        return Ok(());
    };
    Err(unavailable(&errors::nonsense(fault).message))
}

fn read_config(api: Api<'_>, text: &str) -> Result<Config, String> {
    let schema = Schema::parse(text)?;
    let crds = ConfigKind::ALL
        .iter()
        .map(|kind| crd::config(api, *kind, &schema.shape));
    Ok(Config {
        text: text.to_owned(),
        crds: crds.collect::<Result<_, _>>()?,
        schema,
    })
}

/// The inner error is about this kind alone; the outer one means that the provider is gone.
async fn fetch_kind(
    client: &mut Client,
    api: Api<'_>,
    summary: &KindSummary,
) -> Result<Result<Served, String>, Problem> {
    let request = GetSchemaRequest {
        kind: summary.kind.clone(),
    };
    let answer = match errors::within(TIMEOUT, request, |request| client.get_schema(request)).await
    {
        Ok(answer) => answer,
        Err(status) => {
            let message = errors::from_status(&status, &Inputs::default()).message;
            if errors::is_transport(&status) {
                return Err(unavailable(&message));
            }
            return Ok(Err(format!("GetSchema failed: {message}")));
        }
    };
    // A large schema takes long enough to hold up other objects.
    let (group, version, summary) = (
        api.group.to_owned(),
        api.version.to_owned(),
        summary.clone(),
    );
    let read = tokio::task::spawn_blocking(move || {
        let kind = read_kind(summary, answer)?;
        let crd = crd::managed(
            Api {
                group: &group,
                version: &version,
            },
            &kind,
        )?;
        Ok(Served {
            kind: Arc::new(kind),
            crd,
        })
    });
    Ok(read
        .await
        .unwrap_or_else(|_| Err("its schema cannot be read".to_owned())))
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
