//! The promises, checked against what truly happened. They follow who made each resource and what
//! a person agreed to, and take no decision's word for either.

use windlass_core::{
    answer::Report,
    api::Approval,
    decide::Verdict,
    plan::Action,
    problem::Reason,
    record::{Operation, Record, Tenure, Verb},
};

use crate::{
    cluster::Object,
    history::Style,
    load::scope_of,
    pass::{Limits, Pass},
    provider::{Call, Resource, resource_in, token_of},
    world::World,
};

/// What is true of a resource, whatever the reconciler believes.
#[derive(Clone, Copy, Default)]
pub struct Truth {
    /// The object that answers for it.
    pub charge: Option<usize>,
    /// It came under a name that an object was about to use, or had, and cannot be told from that
    /// object's own.
    pub passes_for_own: bool,
    /// Its state has been stored, and no person has given that up.
    pub state_kept: bool,
}

/// What is true of an object.
#[derive(Clone, Default)]
pub struct Ledger {
    pub consents: Vec<Consent>,
    pub zone_edited: bool,
    pub unseen_since_restore: bool,
    pub has_owned: bool,
    /// It went under a policy that leaves its resource.
    pub let_go: bool,
}

/// An approval, and what the person who gave it was told.
#[derive(Clone)]
pub struct Consent {
    pub plan: String,
    pub action: Action,
    /// The message said that a resource would be left where it is.
    pub leaves: bool,
    /// The plan was for a first create, whose id is known before any object exists.
    pub before_any_record: bool,
    pub zone: u8,
    /// The resource that it has destroyed or left behind.
    pub spent_on: Option<usize>,
}

impl Resource {
    pub fn is_named_by(&self, record: &Record) -> bool {
        record.external_name.as_ref() == Some(&self.name)
            && (record.scope.as_ref()).is_none_or(|scope| scope == scope_of(self.target))
    }

    /// Whether `record` leads to it, by name or by the id of its create.
    pub fn is_held_by(&self, record: &Record) -> bool {
        let open = record.operation.as_ref().map(|open| &open.id);
        record.holds_resource()
            && (self.is_named_by(record) || (open.is_some() && open == self.made_by.as_ref()))
    }

    pub fn abandon(&mut self) {
        self.half_made = false;
        self.truth = Truth {
            passes_for_own: true,
            ..Truth::default()
        };
    }
}

impl World {
    /// The resources that exist and that `object` answers for.
    pub fn in_charge_of(&self, object: usize) -> Vec<usize> {
        let is_its = |resource: &usize| {
            let resource = &self.resources[*resource];
            resource.died.is_none() && resource.truth.charge == Some(object)
        };
        (0..self.resources.len()).filter(is_its).collect()
    }

    /// With no scope, a name means what it means at the target that the config leads to.
    pub fn is_shadowed(&self, resource: &Resource) -> bool {
        !self.setup.scoped
            && resource.target != self.config
            && self.find(self.config, &resource.name).is_some()
    }

    fn level(&self, live: &Object) -> Approval {
        let least = if self.setup.protected {
            Approval::Destroy
        } else {
            Approval::Never
        };
        live.manifest.approval.max(least)
    }

    /// Uses the approval that is on the object, if it `fits` and was spent on nothing else.
    fn spend(
        &mut self,
        object: usize,
        resource: Option<usize>,
        fits: impl Fn(&Consent) -> bool,
    ) -> bool {
        let live = self.object(object).unwrap();
        // A stranger's namesake cannot be told from the resource that it follows.
        let resource = resource.filter(|resource| self.resources[*resource].made_by.is_some());
        let consent = self.ledgers[object].consents.iter_mut().find(|consent| {
            // A leaving is stored with the state first, so it may outlast the annotation.
            (consent.leaves || Some(&consent.plan) == live.approved_plan.as_ref())
                && fits(consent)
                && (resource.is_none()
                    || consent.spent_on.is_none()
                    || consent.spent_on == resource)
        });
        consent
            .map(|consent| consent.spent_on = consent.spent_on.or(resource))
            .is_some()
    }

    /// A create has made `resource`.
    pub fn check_creation(&mut self, call: &Call, resource: usize) {
        let ledger = &self.ledgers[call.object];
        let was_left = ledger.let_go || ledger.consents.iter().any(|consent| consent.leaves);
        let live = self.object(call.object).filter(|live| live.uid == call.uid);
        let record = live.as_ref().and_then(|live| live.record(call.object));
        if !record.is_some_and(|record| self.resources[resource].is_held_by(record)) {
            self.require(was_left, "a create landed that no record leads to");
            return self.resources[resource].abandon();
        }
        self.require(
            self.in_charge_of(call.object).is_empty(),
            "a resource was duplicated",
        );
        self.resources[resource].truth.charge = Some(call.object);
    }

    /// An update or delete has reached `resource`.
    pub fn check_change(&mut self, call: &Call, resource: usize) {
        let truth = self.resources[resource].truth;
        let is_its = (truth.charge).map_or(truth.passes_for_own, |charge| charge == call.object);
        self.require(is_its, "an object changed a resource that is not its own");
        let has_state = call.state.as_ref().map(resource_in) == Some(resource);
        self.require(
            has_state || !truth.state_kept,
            "a call lacked its resource's state",
        );
    }

    /// `record` is about to become the annotation.
    pub fn check_record(&mut self, object: usize, record: &Record, limits: Limits) {
        let live = self.object(object).unwrap();
        for resource in self.in_charge_of(object) {
            if !self.resources[resource].is_held_by(record) {
                let is_asked_for = self.spend(object, Some(resource), |consent| consent.leaves)
                    || (live.deleting && !live.manifest.allowed.delete);
                self.require(is_asked_for, "a resource was forgotten");
                self.resources[resource].abandon();
            }
        }
        if record.tenure == Tenure::Owned && !record.restored {
            self.ledgers[object].has_owned = true;
            self.check_ownership(object, &live, record);
        }
        let known = live
            .record(object)
            .and_then(|known| known.operation.as_ref());
        let is_sent =
            |open: &&Operation| known.is_none_or(|known| known.not_after != open.not_after);
        if let Some(operation) = record.operation.as_ref().filter(is_sent) {
            let is_new = known.is_none_or(|known| known.id != operation.id);
            // Sending a create again settles one that its dependencies had already allowed.
            let unmet = limits.unmet && is_new;
            self.check_limits(&live, operation.verb, Limits { unmet, ..limits });
            if is_new {
                self.check_approval(object, &live, operation.verb);
            }
        }
    }

    fn check_ownership(&mut self, object: usize, live: &Object, record: &Record) {
        let is_named = |found: &Resource| {
            found.died.is_none() && found.is_named_by(record) && !self.is_shadowed(found)
        };
        let Some(resource) = self.resources.iter().rposition(is_named) else {
            return;
        };
        let truth = self.resources[resource].truth;
        if let Some(charge) = truth.charge {
            self.require(charge == object, "two objects own one resource");
        } else {
            let is_asked_for = truth.passes_for_own
                || live.manifest.adopts
                || self.spend(object, None, |consent| consent.action == Action::Adopt);
            self.require(is_asked_for, "a stranger's resource was taken unasked");
        }
        let secret = self.cluster.states[object].as_ref();
        let stored = secret
            .and_then(|secret| secret.state.as_ref())
            .map(resource_in);
        let truth = &mut self.resources[resource].truth;
        truth.charge = Some(object);
        truth.state_kept |= record.state_at.is_some() && stored == Some(resource);
    }

    fn check_limits(&mut self, live: &Object, verb: Verb, limits: Limits) {
        let allowed = live.manifest.allowed;
        let is_allowed = match verb {
            Verb::Create => allowed.create,
            Verb::Update => allowed.update,
            // A replacement is a delete and a create.
            Verb::Delete => allowed.delete && (live.deleting || allowed.create),
        };
        self.require(is_allowed, "a call was sent that a policy forbids");
        self.require(!limits.observe_only, "a call was sent under observeOnly");
        self.require(
            !limits.unmet || live.deleting,
            "a call went ahead of a dependency",
        );
        let is_early = limits.has_dependant && verb == Verb::Delete;
        self.require(!is_early, "a parent was deleted before its dependant");
    }

    fn check_approval(&mut self, object: usize, live: &Object, verb: Verb) {
        let (level, wanted) = (self.level(live), &live.manifest);
        let ledger = &self.ledgers[object];
        let resource = self.in_charge_of(object).first().copied();
        let is_approved = match verb {
            Verb::Create => {
                let must_ask = level == Approval::Always
                    || ledger.unseen_since_restore
                    || (level == Approval::Destroy && ledger.has_owned);
                !must_ask || !ledger.consents.is_empty()
            }
            Verb::Update => {
                let fits = |consent: &Consent| consent.action == Action::Update;
                level < Approval::Always || self.spend(object, None, fits)
            }
            Verb::Delete if live.deleting => {
                let fits = |consent: &Consent| consent.action == Action::Delete;
                level < Approval::Destroy || self.spend(object, resource, fits)
            }
            Verb::Delete => {
                let fits = |consent: &Consent| {
                    consent.action == Action::Replace && consent.zone == wanted.zone
                };
                let differs =
                    resource.is_none_or(|found| self.resources[found].fields.zone != wanted.zone);
                (level == Approval::Never && ledger.zone_edited && differs)
                    || self.spend(object, resource, fits)
            }
        };
        self.require(
            is_approved,
            &format!("a {verb} was sent without the approval that it needs"),
        );
        self.ledgers[object].zone_edited &= verb != Verb::Create;
    }

    /// The object is about to go.
    pub fn check_removal(&mut self, object: usize) {
        let leaves = !self.object(object).unwrap().manifest.allowed.delete;
        self.ledgers[object].let_go = leaves;
        for resource in self.in_charge_of(object) {
            self.require(leaves, "an object went and left its resource");
            self.resources[resource].abandon();
        }
    }

    /// A person is asked about a create only when none of the first four rules can settle it.
    pub fn check_verdict(&mut self, pass: &Pass, verdict: &Verdict) {
        let Verdict::Blocked(problem) = verdict else {
            return;
        };
        if problem.reason.needs_a_person() {
            self.reach(&problem.reason.to_string());
        }
        let is_hindered = self.is_disturbed
            || pass.facts.inputs.problem.is_some()
            || pass.limits.observe_only
            || !pass.object.manifest.allowed.create;
        if problem.reason != Reason::CreateUnconfirmed || is_hindered {
            return;
        }
        let record = pass.facts.record().unwrap();
        let open = record.operation.as_ref().unwrap();
        let stored = pass
            .state_secret
            .as_ref()
            .and_then(|secret| secret.record.as_ref());
        let state_knows = stored.is_some_and(|stored| stored.record.sequence > record.sequence);
        let job = self.provider.jobs.iter().find(|job| job.id() == open.id);
        let failed_blindly = job.is_some_and(|job| {
            matches!(&job.outcome, Some(Report::Failed { no_effect: false, partial, .. })
                if partial.external_name.is_none())
        });
        let provider_knows = self.setup.tracks_operations
            && open.instance == self.provider.instance.to_string()
            && !failed_blindly;
        let is_current = self
            .require_version(pass.index, pass.object.version)
            .is_ok();
        let is_knowable = self.setup.style != Style::Unrepeatable || state_knows || provider_knows;
        self.require(
            !(is_knowable && is_current),
            "a person was asked what a rule can settle",
        );
    }

    /// The object is Ready, and all is quiet.
    pub fn check_at_rest(&mut self, object: usize) {
        let wanted = self.object(object).unwrap().manifest.clone();
        let [position] = self.in_charge_of(object)[..] else {
            return self.fail("a Ready object does not have exactly one resource");
        };
        let resource = &self.resources[position];
        let (fields, truth) = (resource.fields, resource.truth);
        let has_password =
            truth.passes_for_own || !wanted.has_password || fields.password == self.password;
        let matches =
            (fields.size, fields.zone, resource.target) == (wanted.size, wanted.zone, self.config);
        self.require(
            matches && has_password && !resource.half_made,
            "a Ready object's resource differs from it",
        );
        if truth.state_kept {
            let secret = self.cluster.states[object].as_ref();
            let stored = secret
                .and_then(|secret| secret.state.as_ref())
                .map(resource_in);
            self.require(stored == Some(position), "state was lost");
            let published =
                self.cluster.connections[object].as_deref() == Some(&token_of(position));
            self.require(published || self.is_disturbed, "a secret output was lost");
        }
    }
}
