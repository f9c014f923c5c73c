//! Every type of one plugin. A schema stays in its wire form until its kind is used: aws has
//! thousands, and a cluster uses a few.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use sha2::{Digest, Sha256};
use windlass_sdk::{Code, Error, Result, untyped::KindSummary};

use super::{Schema, Shape, names::Namer, read};
use crate::{Options, conventions, plugin::Protocol, value::Malformed, wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Managed,
    Data,
}

/// A resource type or a data source.
pub(crate) struct Kind {
    pub type_name: String,
    pub mode: Mode,
    /// Its create has no effect outside.
    pub repeatable: bool,
    /// It is built on the older plugin SDK, which cannot tell null from empty.
    pub is_legacy: bool,
    pub schema: Schema,
}

struct Entry {
    type_name: String,
    plural: String,
    mode: Mode,
    repeatable: bool,
    /// Attributes to treat as sensitive.
    sensitive: Vec<String>,
    encoded: Vec<u8>,
    parsed: OnceLock<Result<Arc<Kind>>>,
}

pub(crate) struct Catalog {
    pub config: Schema,
    /// The plugin wants a plan before a delete.
    pub plans_destroy: bool,
    pub takes_provider_meta: bool,
    protocol: Protocol,
    entries: BTreeMap<String, Entry>,
}

impl Catalog {
    pub(crate) fn new(
        answer: wire::get_provider_schema::Response,
        protocol: Protocol,
        options: &Options,
    ) -> Result<Self, Malformed> {
        let mut config = read::schema(&answer.provider, protocol)?;
        mark_credentials(&mut config.root);

        let resources = (answer.resource_schemas.into_iter()).map(|found| (Mode::Managed, found));
        let data = (answer.data_source_schemas.into_iter()).map(|found| (Mode::Data, found));
        let mut namer = Namer::default();
        let entries = resources.chain(data).map(|(mode, (type_name, encoded))| {
            let (kind, plural) = namer.name(mode, &type_name);
            let is_named = options
                .repeatable
                .iter()
                .any(|name| matches(name, &type_name));
            let marked = options
                .sensitive
                .iter()
                .map(String::as_str)
                .chain(conventions::UNMARKED_SECRETS);
            let own = marked.filter_map(|name| name.strip_prefix(&type_name)?.strip_prefix('.'));
            let entry = Entry {
                sensitive: own.map(str::to_owned).collect(),
                repeatable: is_named || conventions::has_no_outside_effect(&type_name),
                type_name,
                plural,
                mode,
                encoded,
                parsed: OnceLock::new(),
            };
            (kind, entry)
        });
        Ok(Self {
            config,
            plans_destroy: answer
                .server_capabilities
                .is_some_and(|can| can.plan_destroy),
            takes_provider_meta: answer.provider_meta.is_some(),
            protocol,
            entries: entries.collect(),
        })
    }

    pub(crate) fn summaries(&self) -> Vec<KindSummary> {
        let summary = |(kind, entry): (&String, &Entry)| {
            let digest = Sha256::new()
                .chain_update(env!("CARGO_PKG_VERSION"))
                .chain_update([u8::from(entry.repeatable)])
                .chain_update(entry.sensitive.join(" "))
                .chain_update(&entry.encoded)
                .finalize();
            KindSummary {
                kind: kind.clone(),
                plural: entry.plural.clone(),
                schema_digest: hex::encode(&digest[..16]),
            }
        };
        self.entries.iter().map(summary).collect()
    }

    pub(crate) fn kind(&self, kind: &str) -> Result<Arc<Kind>> {
        let entry = self.entries.get(kind).ok_or_else(|| {
            let message = format!("the plugin has no kind {kind:?}; Describe lists the kinds");
            Error::new(Code::Unimplemented, message)
        })?;
        let parsed = entry.parsed.get_or_init(|| entry.parse(self.protocol));
        parsed.clone()
    }

    pub(crate) fn type_name(&self, kind: &str) -> Option<&str> {
        Some(&self.entries.get(kind)?.type_name)
    }

    pub(crate) fn type_names(&self) -> impl Iterator<Item = &str> {
        self.entries.values().map(|entry| &*entry.type_name)
    }

    pub(crate) fn kind_of(&self, mode: Mode, type_name: &str) -> Option<&str> {
        let is_it = |entry: &Entry| entry.mode == mode && entry.type_name == type_name;
        let (kind, _) = self.entries.iter().find(|(_, entry)| is_it(entry))?;
        Some(kind)
    }

    /// `name` is `TYPE.ATTRIBUTE`.
    pub(crate) fn has_attribute(&self, name: &str) -> bool {
        let (type_name, attribute) = name.split_once('.').unwrap_or_default();
        let kinds =
            [Mode::Managed, Mode::Data].map(|mode| self.kind(self.kind_of(mode, type_name)?).ok());
        kinds
            .iter()
            .flatten()
            .any(|kind| kind.schema.root.field(attribute).is_some())
    }

    pub(crate) fn has_type(&self, pattern: &str) -> bool {
        self.type_names().any(|name| matches(pattern, name))
    }
}

impl Entry {
    fn parse(&self, protocol: Protocol) -> Result<Arc<Kind>> {
        let mut schema = read::schema(&self.encoded, protocol).map_err(|fault| {
            let message = format!(
                "the plugin's schema of {} is faulty: {fault}",
                self.type_name
            );
            Error::new(Code::Internal, message)
        })?;
        if let Shape::Object(fields) = &mut schema.root {
            for field in fields {
                field.sensitive |= self.sensitive.contains(&field.name);
            }
        }
        // The older plugin SDK adds an `id` that claims to be optional, and refuses it.
        let mut is_legacy = false;
        if let (Mode::Managed, Shape::Object(fields)) = (self.mode, &mut schema.root)
            && let Some(id) = fields.iter_mut().find(|field| field.name == "id")
        {
            is_legacy = id.settable && id.computed && id.description.is_empty();
            id.settable &= !is_legacy;
        }
        Ok(Arc::new(Kind {
            type_name: self.type_name.clone(),
            mode: self.mode,
            repeatable: self.repeatable,
            is_legacy,
            schema,
        }))
    }
}

fn matches(pattern: &str, type_name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => type_name.starts_with(start),
        None => type_name == pattern,
    }
}

fn mark_credentials(shape: &mut Shape) {
    match shape {
        Shape::List(item) | Shape::Set(item) | Shape::Map(item) => mark_credentials(item),
        Shape::Object(fields) => {
            for field in fields {
                let is_text = matches!(field.shape, Shape::String);
                field.sensitive |= is_text && conventions::is_credential(&field.name);
                mark_credentials(&mut field.shape);
            }
        }
        _ => {}
    }
}
