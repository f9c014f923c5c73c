//! When, and with what, the connection Secret is written.

use std::collections::BTreeMap;

use windlass_core::{
    api::Key, decide::Verdict, problem::Problem, queue::Wake, schema::Kind, status::Published,
};

use super::{Pass, Stop, inputs};
use crate::{cluster::ApiError, store::outputs};

const WRITING: &str = "writing the connection Secret";

impl Pass<'_> {
    /// A Secret in the way stops the object before a create could return a value with nowhere to go.
    pub(super) async fn load_connection_secret(&mut self, kind: &Kind) -> Result<(), Problem> {
        let Some(wanted) = &self.facts.spec.write_connection_secret_to_ref else {
            return Ok(());
        };
        let key = Key::secret(&self.facts.key.namespace, &wanted.name);
        let found = self
            .context
            .follow_source(self.interests, &key, Wake::Hint)
            .await;
        let Some(secret) = found.map_err(|error| inputs::unreadable(&key, &error))? else {
            return Ok(());
        };

        let inputs = &mut self.facts.inputs;
        if outputs::is_owned_by(&secret, &self.facts.key) {
            for (name, value) in secret
                .source
                .data
                .iter()
                .filter(|(name, _)| !kind.output_is_plain(name))
            {
                inputs
                    .redactor
                    .add(&format!("output {name}"), &String::from_utf8_lossy(value));
            }
            self.connection_secret = Some(secret);
        } else {
            inputs.problem.get_or_insert(Problem::invalid(format!(
                "writeConnectionSecretToRef: {key} exists and does not belong to this object; \
                 choose another name, or delete it"
            )));
        }
        Ok(())
    }

    /// Publishes an operation's outputs before the operation is closed, as they may never come
    /// again. A refusal must not keep the outcome from being stored: it shows at the end instead.
    pub(super) async fn publish_outcome(
        &mut self,
        outputs: BTreeMap<String, String>,
    ) -> Result<(), Stop> {
        self.memory.unpublished.extend(outputs);
        match self.publish().await {
            Ok(()) | Err(ApiError::Refused(_)) => Ok(()),
            Err(error) => Err(Stop::from_write(WRITING, &error)),
        }
    }

    /// An object is not Ready until its Secret is.
    pub(super) async fn publish_observed(&mut self, verdict: Verdict) -> Result<Verdict, Stop> {
        let Some(observation) = self.facts.own_observation() else {
            return Ok(verdict);
        };
        self.memory
            .unpublished
            .extend(observation.snapshot.secret_outputs.clone());
        let published = self.publish().await;
        if !matches!(verdict, Verdict::InSync { not_ready: None }) {
            return Ok(verdict);
        }
        published.map_err(|error| Stop::from_write(WRITING, &error))?;

        Ok(Verdict::InSync {
            not_ready: self.missing_outputs(),
        })
    }

    /// The connection Secret's name and all the keys that it has held, for `status`.
    pub(super) fn published(&self) -> Option<Published> {
        let mut published = self.previous.connection_secret.clone();
        if let Some(secret) = &self.connection_secret {
            let published = published.get_or_insert_default();
            published.name = secret.key.name.to_string();
            published.keys.extend(
                self.declared_keys()
                    .filter(|key| secret.source.data.contains_key(*key))
                    .cloned(),
            );
        }
        published
    }

    fn declared_keys(&self) -> impl Iterator<Item = &String> {
        let outputs = self
            .facts
            .target
            .iter()
            .flat_map(|target| &target.kind.secret_outputs);
        outputs.map(|output| &output.key)
    }

    /// Says what the Secret has lost, or that there is nothing at all to put in it.
    fn missing_outputs(&self) -> Option<String> {
        self.facts.spec.write_connection_secret_to_ref.as_ref()?;
        let is_missing = |key: &&String| {
            let had = self
                .previous
                .connection_secret
                .as_ref()
                .is_some_and(|before| before.keys.contains(*key));
            self.connection_secret
                .as_ref()
                .is_none_or(|secret| had && !secret.source.data.contains_key(*key))
        };
        let missing: Vec<&str> = self
            .declared_keys()
            .filter(is_missing)
            .map(String::as_str)
            .collect();
        (!missing.is_empty()).then(|| {
            format!(
                "the connection Secret lacks [{}], which the provider may give only when it creates \
                 the resource; restore the Secret, or replace the resource",
                missing.join(", ")
            )
        })
    }

    async fn publish(&mut self) -> Result<(), ApiError> {
        let (context, owner) = (self.context, &self.facts.key);
        let wanted = self.facts.spec.write_connection_secret_to_ref.as_ref();
        let Some(wanted) = wanted.filter(|_| !self.facts.deleting) else {
            self.memory.unpublished.clear();
            return Ok(());
        };
        let key = Key::secret(&owner.namespace, &wanted.name);
        if self.connection_secret.is_none() && context.source(&key, Some(owner)).await?.is_some() {
            return Err(ApiError::Refused(format!(
                "{key} does not belong to this object"
            )));
        }

        // Under a new name, the Secret starts from what the old one holds.
        let mut values = BTreeMap::new();
        if let Some(old) = self
            .previous
            .connection_secret
            .as_ref()
            .filter(|_| self.connection_secret.is_none())
        {
            let old = context
                .source(&Key::secret(&owner.namespace, &old.name), Some(owner))
                .await?;
            let ours = old.filter(|old| outputs::is_owned_by(old, owner));
            values = ours.map(|old| old.source.data.clone()).unwrap_or_default();
        }
        values.extend(
            self.memory
                .unpublished
                .iter()
                .map(|(name, value)| (name.clone(), value.clone().into_bytes())),
        );

        if !values.is_empty() || self.connection_secret.is_some() {
            let written = outputs::write(
                context,
                &self.object,
                wanted,
                self.connection_secret.as_ref(),
                &values,
            );
            self.connection_secret = Some(written.await?);
        }
        self.memory.unpublished.clear();
        Ok(())
    }
}
