//! The single steps: each is one call to the plugin, with what Terraform does before and after it.

use std::sync::Arc;

use windlass_sdk::{Change, Code, Error, Result, untyped::Request};

use super::{Stage, failure};
use crate::{
    plan::{
        changes,
        ignore::{Ignored, Target},
        propose::propose,
    },
    plugin::{Call, Lease},
    schema::{Catalog, Kind, Mode, Shape},
    state::Stored,
    user::{inputs, path, secrets::Secrets},
    value::{Value, json, msgpack},
    wire::{self, Diagnostic, DynamicValue},
};

pub(crate) struct Session {
    pub plugin: Lease,
    pub catalog: Arc<Catalog>,
    pub kind: Arc<Kind>,
    pub request: Request,
    pub secrets: Secrets,
    /// The external name that the stored state keeps.
    pub kept_name: Option<String>,
}

/// A resource as its state describes it, in the plugin's current schema.
pub(super) struct Instance {
    pub value: Value,
    pub private: Vec<u8>,
    pub tainted: bool,
}

impl Instance {
    pub(super) const NONE: Self = Self {
        value: Value::Null,
        private: Vec::new(),
        tainted: false,
    };
}

pub(super) struct Plan {
    pub config: Value,
    pub planned: Value,
    /// `planned`, as the apply must be given it.
    pub encoded: Option<DynamicValue>,
    pub private: Vec<u8>,
    /// For a resource that exists. Empty if it stays as it is.
    pub changes: Vec<Change>,
}

impl Plan {
    pub(super) fn replaces(&self) -> bool {
        self.changes.iter().any(|change| change.replace)
    }
}

#[expect(clippy::unnecessary_wraps, reason = "it fills an optional field")]
pub(crate) fn packed(value: &Value) -> Option<DynamicValue> {
    Some(DynamicValue {
        msgpack: msgpack::encode(value),
        json: Vec::new(),
    })
}

#[expect(clippy::unnecessary_wraps, reason = "it fills an optional field")]
pub(crate) fn capabilities() -> Option<wire::ClientCapabilities> {
    Some(wire::ClientCapabilities {
        write_only_attributes_allowed: true,
    })
}

impl Session {
    pub(super) fn root(&self) -> &Shape {
        &self.kind.schema.root
    }

    pub(super) fn type_name(&self) -> String {
        self.kind.type_name.clone()
    }

    pub(super) fn provider_meta(&self) -> Option<DynamicValue> {
        packed(&Value::Null).filter(|_| self.catalog.takes_provider_meta)
    }

    async fn call<C: Call>(&self, request: C) -> Result<C::Answer> {
        let answer = self.plugin.call(request).await;
        answer.map_err(|error| self.secrets.mask_error(&error))
    }

    pub(super) fn check(&self, diagnostics: &[Diagnostic], stage: Stage) -> Result<()> {
        failure(diagnostics, stage, self.root(), &self.secrets).map_or(Ok(()), Err)
    }

    /// Reads a value that the plugin sent, and notes its secrets.
    pub(super) fn unpack(&mut self, sent: Option<&DynamicValue>) -> Result<Value> {
        let schema = &self.kind.schema;
        let decoded = match sent {
            Some(sent) if !sent.msgpack.is_empty() => msgpack::decode(&sent.msgpack, &schema.ty),
            Some(sent) if !sent.json.is_empty() => json::decode(&sent.json, &schema.ty),
            _ => Ok(Value::Null),
        };
        let value = decoded.map_err(|fault| {
            let message = format!("the plugin sent a value that does not fit its schema: {fault}");
            Error::new(Code::Internal, message)
        })?;
        self.secrets.learn(&schema.root, &value);
        Ok(value)
    }

    /// Reads an answer that has state. Its errors come first, but may quote that state.
    fn unpack_state(
        &mut self,
        sent: Option<&DynamicValue>,
        diagnostics: &[Diagnostic],
    ) -> Result<Value> {
        let value = self.unpack(sent);
        self.check(diagnostics, Stage::Call)?;
        Ok(self.root().tidy(&value?.without_unknowns()))
    }

    /// The inputs over the initial inputs, once the plugin has accepted them.
    pub(crate) async fn config(&mut self) -> Result<Value> {
        let document = self.request.creation_inputs();
        let config = inputs::config(self.root(), &document, &self.request.unknown_paths)
            .map_err(|fault| Error::from_violations(Code::InvalidArgument, vec![fault]))?;
        self.secrets.learn(&self.kind.schema.root, &config);
        let (type_name, packed) = (self.type_name(), packed(&config));
        let diagnostics = match self.kind.mode {
            Mode::Managed => {
                let request = wire::validate_resource_config::Request {
                    type_name,
                    config: packed,
                    client_capabilities: capabilities(),
                };
                self.call(request).await?.diagnostics
            }
            Mode::Data => {
                let request = wire::validate_data_resource_config::Request {
                    type_name,
                    config: packed,
                };
                self.call(request).await?.diagnostics
            }
        };
        self.check(&diagnostics, Stage::Validate)?;
        Ok(config)
    }

    /// The resource as it is now, by its state or else by its name. `None` if it does not exist.
    pub(super) async fn find(&mut self) -> Result<Option<Instance>> {
        if let Some(state) = &self.request.state {
            let known = self
                .load(&Stored::decode(state, &self.kind.type_name)?)
                .await?;
            return self.refresh(known).await;
        }
        let name = self.request.external_name.clone();
        let Some(id) = name
            .as_deref()
            .map(|name| self.import_id(name))
            .transpose()?
            .flatten()
        else {
            return Ok(None);
        };
        let imported = self.import(id).await?;
        let found = self.refresh(imported).await?;
        if let Some(instance) = &found {
            self.check_imported_place(&instance.value)?;
        }
        Ok(found)
    }

    /// Brings stored state up to the plugin's schema.
    pub(crate) async fn upgrade(&mut self, stored: &Stored) -> Result<Value> {
        let (schema, attributes) = (&self.kind.schema, stored.attributes.get().as_bytes());
        if stored.schema_version > schema.version {
            let message = format!(
                "a newer plugin wrote its state (schema version {}, and this one has {}); serve that release",
                stored.schema_version, schema.version
            );
            return Err(Error::new(Code::Unimplemented, message));
        }
        let request = wire::upgrade_resource_state::Request {
            type_name: self.type_name(),
            version: stored.schema_version,
            raw_state: Some(wire::RawState {
                json: attributes.into(),
            }),
        };
        let answer = self.plugin.call(request).await;
        let checked = answer
            .as_ref()
            .map(|answer| self.check(&answer.diagnostics, Stage::Call));
        if !matches!(checked, Ok(Ok(()))) {
            match json::decode(attributes, &schema.ty) {
                Ok(old) if stored.schema_version == schema.version => {
                    self.secrets.learn(&schema.root, &old);
                }
                // No schema says which parts of it are secret.
                _ => {
                    let old = serde_json::from_slice(attributes).unwrap_or_default();
                    self.secrets.learn_at(&old, &[String::new()]);
                }
            }
        }
        let answer = answer.map_err(|error| self.secrets.mask_error(&error))?;
        match self.unpack_state(answer.upgraded_state.as_ref(), &answer.diagnostics)? {
            Value::Null => Err(Error::new(
                Code::Internal,
                "the plugin upgraded its state to nothing",
            )),
            value => Ok(value),
        }
    }

    async fn load(&mut self, stored: &Stored) -> Result<Instance> {
        let value = self.upgrade(stored).await?;
        self.kept_name.clone_from(&stored.name);
        if stored.offered {
            self.check_offered_name(&value)?;
        }
        Ok(Instance {
            value,
            private: stored.private_bytes()?,
            tainted: stored.tainted,
        })
    }

    /// An import proves nothing: only the read after it says whether the resource exists.
    async fn import(&mut self, id: &str) -> Result<Instance> {
        let request = wire::import_resource_state::Request {
            type_name: self.type_name(),
            id: id.into(),
            client_capabilities: capabilities(),
        };
        let answer = self.call(request).await?;
        let mut imported = answer.imported_resources.into_iter();
        let own = imported
            .find(|found| found.type_name == self.kind.type_name)
            .unwrap_or_default();
        let cannot = |why: &str| Error::new(Code::Unknown, format!("cannot import {id:?}: {why}"));
        match self.unpack_state(own.state.as_ref(), &answer.diagnostics) {
            Err(error) => Err(cannot(error.message())),
            Ok(Value::Null) => Err(cannot("the plugin gave no state for it")),
            Ok(value) => Ok(Instance {
                value,
                private: own.private,
                tainted: false,
            }),
        }
    }

    async fn refresh(&mut self, known: Instance) -> Result<Option<Instance>> {
        let request = wire::read_resource::Request {
            type_name: self.type_name(),
            current_state: packed(&known.value),
            private: known.private,
            provider_meta: self.provider_meta(),
            client_capabilities: capabilities(),
        };
        let answer = self.call(request).await?;
        let value = self.unpack_state(answer.new_state.as_ref(), &answer.diagnostics)?;
        // Absence is a null that was sent, never a field that was left out.
        if answer
            .new_state
            .is_none_or(|sent| sent == DynamicValue::default())
        {
            return Err(Error::new(
                Code::Internal,
                "the plugin's read gave neither state nor an error",
            ));
        }
        Ok((!value.is_null()).then_some(Instance {
            value,
            private: answer.private,
            tainted: known.tainted,
        }))
    }

    pub(super) async fn read_data(&mut self, config: &Value) -> Result<Value> {
        let request = wire::read_data_source::Request {
            type_name: self.type_name(),
            config: packed(config),
            provider_meta: self.provider_meta(),
            client_capabilities: capabilities(),
        };
        let answer = self.call(request).await?;
        self.unpack_state(answer.state.as_ref(), &answer.diagnostics)
    }

    /// Plans a create if `prior` is null, and a delete if `config` is.
    pub(super) async fn plan(&mut self, prior: &Instance, config: &Value) -> Result<Plan> {
        let config = self.restore_ignored(Target::Config, prior, config);
        let request = wire::plan_resource_change::Request {
            type_name: self.type_name(),
            prior_state: packed(&prior.value),
            proposed_new_state: packed(&propose(self.root(), &prior.value, &config)),
            config: packed(&config),
            prior_private: prior.private.clone(),
            provider_meta: self.provider_meta(),
            client_capabilities: capabilities(),
        };
        let answer = self.call(request).await?;
        let planned = self.unpack(answer.planned_state.as_ref());
        self.check(&answer.diagnostics, Stage::Plan)?;
        let mut plan = Plan {
            planned: planned?,
            encoded: answer.planned_state,
            private: answer.planned_private,
            changes: Vec::new(),
            config,
        };
        if plan.planned.is_null() != plan.config.is_null() || plan.planned == Value::Unknown {
            return Err(Error::new(
                Code::Internal,
                "the plugin's plan does not match what was asked",
            ));
        }
        if prior.value.is_null() || plan.config.is_null() {
            return Ok(plan);
        }
        // Older plugins plan defaults and hashes that are in no config.
        if answer.legacy_type_system {
            let restored = self.restore_ignored(Target::Plan, prior, &plan.planned);
            if restored != plan.planned {
                (plan.encoded, plan.planned) = (packed(&restored), restored);
            }
        }
        let named = answer.requires_replace.iter().map(path::steps).collect();
        let forcing = changes::forcing(self.root(), &prior.value, &plan.planned, named);
        plan.changes = changes::list(self.root(), &prior.value, &plan.planned, &forcing);
        Ok(plan)
    }

    fn restore_ignored(&self, target: Target, prior: &Instance, value: &Value) -> Value {
        let ignored = Ignored {
            initial: &self.request.initial_inputs,
            enforced: &self.request.inputs,
        };
        ignored.restore(self.root(), target, &prior.value, value)
    }
}
