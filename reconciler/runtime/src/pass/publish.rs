//! When, and with what, the connection Secret is written.

use std::collections::BTreeMap;

use windlass_core::{api::Key, decide::Verdict, problem::Problem, queue::Wake, schema::Kind};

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

        let is_expected = self.facts.spec.write_connection_secret_to_ref.is_some()
            && self
                .facts
                .target
                .as_ref()
                .is_ok_and(|target| !target.kind.secret_outputs.is_empty());
        let not_ready = (is_expected && self.connection_secret.is_none()).then(|| {
            "the provider has no values for the connection Secret; it may give them only when it \
             creates the resource, so restore the Secret or replace the resource"
                .to_owned()
        });
        Ok(Verdict::InSync { not_ready })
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
                .source(&Key::secret(&owner.namespace, old), Some(owner))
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
