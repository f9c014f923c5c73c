//! Gathers the facts: the object, its record and state, its provider, config and inputs.

use std::sync::Arc;

use jiff::Timestamp;
use windlass_core::{
    api::{ConfigKind, ConfigRef, Controls, FINALIZER, Key, ManagedSpec, parse_spec},
    decide::{Facts, Target},
    glob,
    inputs::{Declared, Inputs},
    problem::{Problem, Reason},
    queue::Wake,
    record::{Copies, Recovered},
    references,
    schema::Kind,
    status::Status,
    tenancy::Rules,
};

use super::{Memory, Pass, Stop, inputs, references::look_up, tenancy};
use crate::{
    cluster::{Document, Interests, Kinds, Object, Topic},
    context::Context,
    provider::{Calls, Link, NoLink, fit},
    store::{holds, state},
};

impl<'a> Pass<'a> {
    pub(super) fn new(
        context: &'a Context,
        interests: &'a Interests<'a>,
        object: Arc<Object>,
        memory: Memory,
    ) -> Self {
        let previous: Status = object.status();
        let (spec, controls) = (
            parse_spec::<ManagedSpec>(&object.spec),
            Controls::parse(&object.controls),
        );
        let paused = controls
            .as_ref()
            .is_ok_and(|controls| controls.paused)
            .then(|| {
                let held = "nothing is observed, changed or deleted";
                Problem::paused(&object.key, &object.resource.plural, held)
            });
        let halt = paused.or(controls.as_ref().err().or(spec.as_ref().err()).cloned());
        let controls = controls.unwrap_or_default();
        let facts = Facts {
            now: Timestamp::now(),
            began: Timestamp::now(),
            operation_id: String::new(),
            key: object.key.clone(),
            plural: object.resource.plural.clone(),
            uid: object.uid.clone(),
            generation: object.generation,
            deleting: object.deleting,
            spec: spec.unwrap_or_default(),
            approved_plan: controls.approved_plan,
            halt,
            stored: Recovered::default(),
            state: None,
            offered_state: None,
            history: previous.history(None),
            inputs: Inputs::default(),
            unmet: None,
            dependants: None,
            outlasts: None,
            target: Err(Problem::new(
                Reason::ProviderUnavailable,
                "the provider is not known yet",
            )),
            rules: Rules::default(),
            denial: None,
            observation: None,
            claimant: None,
            report: None,
            ended: None,
        };
        Self {
            context,
            interests,
            object,
            is_misread: false,
            previous,
            poll_interval: controls
                .poll_interval
                .unwrap_or(context.options.poll_interval),
            facts,
            provider: None,
            config: None,
            state_secret: None,
            connection_secret: None,
            memory,
        }
    }

    pub(super) async fn load(&mut self) -> Result<(), Stop> {
        self.load_record().await?;
        if self.facts.deleting && self.facts.halt.is_none() {
            self.load_dependants()?;
        }
        if self.facts.halt.is_none() {
            match self.load_target().await {
                // Not every step needs a provider: an object that holds nothing can still go.
                Err(Stop::Blocked(problem)) => {
                    // What is wrong with a config is no business of those who may not use it.
                    self.facts.target = Err(self.facts.denial.clone().unwrap_or(problem));
                }
                loaded => loaded?,
            }
        }
        Ok(())
    }

    async fn load_record(&mut self) -> Result<(), Stop> {
        let (context, owner) = (self.context, self.facts.key.clone());
        let key = owner.state_secret();
        let unreadable = |error| inputs::unreadable(&key, &error);
        let is_own = |secret: &Arc<Document>| state::belongs_to(secret, &owner);
        self.state_secret = context
            .follow_source(self.interests, &key, Wake::Hint)
            .await
            .map_err(unreadable)?
            .filter(is_own);
        let mut recovered = self.recover();
        if recovered.as_ref().is_ok_and(|found| found.state_missing) {
            // Before a person is called, make sure that it is not just the cache.
            self.state_secret = context
                .refresh_source(&key, Some(self.interests.key()))
                .await
                .map_err(unreadable)?
                .filter(is_own);
            recovered = self.recover();
        }
        match recovered {
            Ok(recovered) => self.facts.stored = recovered,
            Err(problem) => self.facts.halt = self.facts.halt.take().or(Some(problem)),
        }
        self.facts.stored.stored &= self.object.has_finalizer(FINALIZER);
        if self.state_secret.is_none()
            && !self.facts.stored.state_missing
            && self.facts.record().is_some()
        {
            self.interests.unfollow(&Topic::Object(key));
        }

        self.facts.history = self.previous.history(self.facts.record());
        self.facts.history.unverified = self.memory.unverified;
        let open = self
            .facts
            .record()
            .and_then(|record| record.operation.as_ref());
        self.memory
            .outcome
            .take_if(|(id, _)| open.is_none_or(|open| open.id != *id));
        self.facts.report = self
            .memory
            .outcome
            .as_ref()
            .map(|(_, report)| report.clone());
        Ok(())
    }

    fn recover(&mut self) -> Result<Recovered, Problem> {
        let contents = self
            .state_secret
            .as_deref()
            .map(state::read)
            .unwrap_or_default();
        self.facts.state = contents.state;
        let copies = Copies {
            annotation: self.object.record(),
            status: self
                .memory
                .unreported_record
                .as_deref()
                .or(self.previous.record.as_deref()),
            state: contents.record,
        };
        copies.recover(&self.facts.key, &self.facts.plural)
    }

    async fn load_target(&mut self) -> Result<(), Stop> {
        self.facts.denial = None;
        let (context, key) = (self.context, self.facts.key.clone());
        let link = context
            .providers
            .follow(context, self.interests)
            .map_err(|missing| match missing {
                NoLink::Starting => Stop::Early,
                NoLink::Unavailable(problem) => Stop::Blocked(problem),
            })?;
        let kind = self.served_kind(&link)?;
        fit::require(context, self.interests, &link, &self.object).await?;
        let cycle = (!self.facts.deleting).then(|| self.cycle()).flatten();
        let config = match (self.load_config(&link).await, &cycle) {
            (Err(Stop::Blocked(_)), Some(cycle)) => return Err(cycle.clone().into()),
            (config, _) => config?,
        };
        self.load_inputs(&kind).await?;
        let problem = &mut self.facts.inputs.problem;
        fit::excuse(context, self.interests, &link, problem);
        self.facts.inputs.problem = cycle.or(self.facts.inputs.problem.take());
        if let Some((_, config)) = &config {
            self.facts.inputs.redactor.extend(&config.redactor);
            self.facts.inputs.hints.extend_from_slice(&config.hints);
        }
        self.load_connection_secret(&kind).await?;
        if kind.keeps_state && self.state_secret.is_none() {
            self.check_room_for_state().await?;
        }

        self.facts.target = Ok(Target {
            kind: kind.clone(),
            instance: link.catalog.instance.clone(),
            tracks_operations: link.catalog.capabilities.operations,
            protected: glob::any_matches(&link.spec.protected_kinds, &kind.name),
            observe_only: context.options.observe_only || link.spec.observe_only,
            config: config
                .as_ref()
                .map(|(reference, inputs)| (reference.clone(), inputs.fingerprint.clone())),
        });
        self.facts.judge();
        let config_json = config
            .filter(|_| self.facts.denial.is_none())
            .map(|(_, inputs)| inputs.value.to_string())
            .unwrap_or_default();
        self.provider = Some((
            Arc::new(Calls {
                context,
                link,
                lane: context.lane(&key),
                config_json,
            }),
            kind,
        ));
        Ok(())
    }

    async fn check_room_for_state(&mut self) -> Result<(), Problem> {
        let key = self.facts.key.state_secret();
        let found = self.context.follow_source(self.interests, &key, Wake::Hint);
        let found = found
            .await
            .map_err(|error| inputs::unreadable(&key, &error))?;
        if found.is_some_and(|secret| !state::belongs_to(&secret, &self.facts.key)) {
            self.facts.inputs.problem.get_or_insert(Problem::invalid(format!(
                "{key} is where this object's state goes, and does not belong to it; delete that \
                 Secret, or give this object another name"
            )));
        }
        Ok(())
    }

    async fn load_inputs(&mut self, kind: &Kind) -> Result<(), Stop> {
        let (context, Facts { key, spec, .. }) = (self.context, &self.facts);
        let named = references::named(&spec.values_from, &spec.depends_on).collect();
        let referents = look_up(context, self.interests, &self.object, named).await;
        let declared = Declared::of(key, spec);
        let unmet = referents.unmet(key, &spec.values_from, &spec.depends_on);
        let resolved = inputs::resolve(
            context,
            self.interests,
            &self.object,
            &kind.inputs,
            declared,
            &referents,
        );
        self.facts.inputs = resolved.await?.0;

        // A value is missing most often because its object is not ready, which says more.
        if let (Some(unmet), Some(problem)) = (&unmet, &mut self.facts.inputs.problem)
            && problem.reason == Reason::WaitingForInput
        {
            *problem = unmet.clone();
        }
        if !self.facts.deleting {
            self.facts.unmet = unmet.or(self.facts.unmet.take());
        }
        Ok(())
    }

    fn served_kind(&self, link: &Link) -> Result<Arc<Kind>, Problem> {
        let (group, kind) = (&self.facts.key.group, &self.facts.key.kind);
        let message = match link.catalog.kinds.get(&**kind) {
            Some(Ok(served)) => return Ok(served.kind.clone()),
            Some(Err(fault)) => format!("the provider cannot serve {kind}: {fault}"),
            None => format!("the Provider of {group} does not serve {kind}; check its spec.kinds"),
        };
        self.interests
            .follow(Topic::Group(group.clone()), Wake::Change);
        Err(Problem::new(Reason::ProviderUnavailable, message))
    }

    fn go_without_config(&mut self, link: &Link) {
        if let Err(denial) = tenancy::check_going_without(link) {
            self.facts.deny(denial);
        }
    }

    async fn load_config(&mut self, link: &Link) -> Result<Option<(ConfigRef, Inputs)>, Stop> {
        let (context, key) = (self.context, &self.facts.key);
        let Some(takes) = &link.catalog.config else {
            if self.facts.spec.provider_config_ref.is_some() {
                return Err(Problem::invalid(
                    "this provider takes no config; remove spec.providerConfigRef",
                )
                .into());
            }
            self.go_without_config(link);
            return Ok(None);
        };
        let all_listed = || {
            ConfigKind::ALL
                .iter()
                .all(|kind| context.kinds.is_synced(&key.group, kind.name()))
        };
        if !all_listed() {
            self.interests
                .follow(Topic::Group(key.group.clone()), Wake::Change);
            if !all_listed() {
                return Err(Stop::Early);
            }
        }

        let choices: Vec<Key> = Kinds::config_choices(&self.object)
            .iter()
            .map(|choice| choice.key(key))
            .collect();
        for choice in &choices {
            self.interests
                .follow(Topic::Object(choice.clone()), Wake::Change);
        }
        let Some((reference, config)) = context.kinds.config_of(&self.object) else {
            if self.object.config.is_none() && takes.schema.accepts_empty() {
                self.go_without_config(link);
                return Ok(None);
            }
            let names: Vec<String> = choices.iter().map(ToString::to_string).collect();
            let message = format!(
                "there is no {}; create it, or set spec.providerConfigRef",
                names.join(" and no ")
            );
            return Err(Problem::waiting(message).into());
        };
        match self.access_to(link, &config) {
            Ok(rules) => self.facts.rules = rules,
            Err(denial) => self.facts.deny(denial),
        }
        if config.deleting && self.object.stake.config.as_ref() != Some(&config.key) {
            return Err(Problem::waiting(format!(
                "{} is being deleted; use another config",
                config.key
            ))
            .into());
        }
        let within = |problem: Problem| problem.within(&config.key.to_string());
        let fits = fit::require(context, self.interests, link, &config);
        fits.await.map_err(within)?;
        let resolved = inputs::of_config(context, self.interests, &config, &takes.schema);
        let resolved = resolved.await.map_err(within)?;
        if !self.facts.deleting && self.facts.denial.is_none() {
            self.facts.unmet = resolved.unmet.map(within);
        }
        let is_held = holds::is_held(&config, &resolved.sources);
        self.config = Some((config, is_held));
        Ok(Some((reference, resolved.inputs)))
    }
}
