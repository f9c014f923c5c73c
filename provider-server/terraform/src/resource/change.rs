//! Creates, updates and deletes. Whatever fails before the apply has had no effect.

use windlass_sdk::{Code, Error, Result, path, untyped::Snapshot};

use super::{
    Session, Stage,
    doubt::may_have_had_effect,
    packed,
    session::{Instance, Plan},
};
use crate::{
    conventions,
    plugin::Pool,
    value::{Step, Value},
    wire,
};

/// What an apply came to.
struct Applied {
    /// `None` if the plugin gave no state.
    instance: Option<Instance>,
    error: Option<Error>,
}

impl Session {
    pub(super) async fn plan_create(&mut self, config: &Value) -> Result<Plan> {
        let plan = self.plan(&Instance::NONE, config).await?;
        self.stored(&plan.planned, &plan.private, false)
            .check_size()?;
        Ok(plan)
    }

    pub(crate) async fn create(mut self, pool: &Pool) -> Result<Snapshot> {
        let config = self.config().await.map_err(Error::no_effect)?;
        let plan = self.plan_create(&config).await.map_err(Error::no_effect)?;
        let Applied { instance, error } = self.apply(pool, &Instance::NONE, plan).await?;
        match (instance, error) {
            (Some(instance), None) => Ok(self.snapshot(&instance)),
            // Nothing outside is half made, so there is nothing to keep.
            (_, Some(error)) if self.kind.repeatable => Err(error.no_effect()),
            (Some(instance), Some(error)) => {
                Err(error.with_partial_snapshot(self.snapshot(&Instance {
                    tainted: true,
                    ..instance
                })))
            }
            (None, Some(error)) => {
                let is_clean = !may_have_had_effect(error.message()) && !pool.is_interrupted();
                Err(if is_clean { error.no_effect() } else { error })
            }
            (None, None) => Err(no_state()),
        }
    }

    pub(crate) async fn update(mut self, pool: &Pool) -> Result<Snapshot> {
        let (prior, plan) = self.plan_update().await.map_err(Error::no_effect)?;
        if plan.changes.is_empty() {
            return Ok(self.snapshot(&prior));
        }
        let Applied { instance, error } = self.apply(pool, &prior, plan).await?;
        match (instance, error) {
            (Some(instance), None) => Ok(self.snapshot(&instance)),
            (instance, error) => {
                let reached = instance.map(|reached| self.with_old_secrets(reached, &prior));
                Err(self.with_state(error.unwrap_or_else(no_state), reached, prior))
            }
        }
    }

    async fn plan_update(&mut self) -> Result<(Instance, Plan)> {
        let config = self.config().await?;
        let gone = || Error::new(Code::NotFound, "the resource no longer exists");
        let prior = self.find().await?.ok_or_else(gone)?;
        let plan = self.plan(&prior, &config).await?;
        // A plugin would take this plan as an update, and report a change that it did not make.
        if prior.tainted || plan.replaces() {
            let message = "the resource has to be replaced, which an update cannot do";
            return Err(Error::new(Code::FailedPrecondition, message));
        }
        self.stored(&plan.planned, &plan.private, false)
            .check_size()?;
        Ok((prior, plan))
    }

    pub(crate) async fn delete(mut self, pool: &Pool) -> Result<()> {
        let Some(prior) = self.find().await.map_err(Error::no_effect)? else {
            return Ok(());
        };
        let plan = if self.catalog.plans_destroy {
            self.plan(&prior, &Value::Null)
                .await
                .map_err(Error::no_effect)?
        } else {
            Plan {
                config: Value::Null,
                planned: Value::Null,
                encoded: packed(&Value::Null),
                private: prior.private.clone(),
                changes: Vec::new(),
            }
        };
        let Applied { instance, error } = self.apply(pool, &prior, plan).await?;
        if instance.is_none() && error.is_none() {
            return Ok(());
        }
        let still_there = || {
            Error::new(
                Code::Internal,
                "the plugin's delete left the resource in place",
            )
        };
        Err(self.with_state(error.unwrap_or_else(still_there), instance, prior))
    }

    /// After a failed update, older plugins give the planned values as if they had been set. A read
    /// corrects most, but not a password, whose change would then pass for done.
    fn with_old_secrets(&self, reached: Instance, prior: &Instance) -> Instance {
        let is_unreadable = |name: &str| {
            self.root().field(name).is_some_and(|field| {
                let mut changed = self.request.changed_secret_paths.iter();
                let is_from_secret = changed.any(|secret| path::is_inside(secret, &field.key));
                let is_input = !field.computed && field.settable;
                is_from_secret
                    || (is_input && (field.sensitive || conventions::is_write_only_version(name)))
            })
        };
        // If it has been renamed, an old value may no longer lead to it.
        if reached.value.get("id") != prior.value.get("id") {
            return reached;
        }
        let value = reached.value.map_children(|step, value| match step {
            Step::Name(name) if is_unreadable(&name) => prior.value.get(&name).clone(),
            _ => value.clone(),
        });
        Instance { value, ..reached }
    }

    /// Without state from the plugin, what the read before the apply found is the latest.
    fn with_state(&self, error: Error, reached: Option<Instance>, prior: Instance) -> Error {
        error.with_partial_snapshot(self.snapshot(&reached.unwrap_or(prior)))
    }

    /// `Err` means that the plugin gave no answer that can be read.
    async fn apply(&mut self, pool: &Pool, prior: &Instance, plan: Plan) -> Result<Applied> {
        if pool.is_interrupted() {
            return Err(Error::new(Code::Aborted, "the provider is stopping").no_effect());
        }
        let request = wire::apply_resource_change::Request {
            type_name: self.type_name(),
            prior_state: packed(&prior.value),
            planned_state: plan.encoded,
            config: packed(&plan.config),
            planned_private: plan.private,
            provider_meta: self.provider_meta(),
        };
        // In a task of its own, so that a caller who gives up does not cancel it.
        let plugin = self.plugin.clone();
        let task = tokio::spawn(async move { plugin.apply(request).await });
        let answer = task
            .await
            .map_err(|_| Error::new(Code::Unknown, "the apply was lost"))?
            .map_err(|error| self.secrets.mask_error(&error))?;

        let value = self.unpack(answer.new_state.as_ref())?;
        let mut error = self.check(&answer.diagnostics, Stage::Call).err();
        if !value.is_known() {
            let message = "the plugin left values unknown after its apply, which is a bug in it";
            error.get_or_insert(Error::new(Code::Internal, message));
        }
        let instance = (!value.is_null()).then(|| Instance {
            value: self.root().tidy(&value.without_unknowns()),
            private: answer.private,
            tainted: prior.tainted,
        });
        Ok(Applied { instance, error })
    }
}

fn no_state() -> Error {
    Error::new(
        Code::Internal,
        "the plugin's apply gave neither state nor an error",
    )
}
