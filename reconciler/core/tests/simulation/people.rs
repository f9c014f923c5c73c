//! What users and outsiders do.

use std::rc::Rc;

use windlass_core::{
    plan::Action,
    record::{Record, Tenure, Verb},
};

use crate::{
    checks::{Consent, Ledger, Truth},
    cluster::{Cluster, Object},
    history::{Allowed, Millis, OBJECTS, Secrets, Style},
    provider::{Fields, Resource},
    world::World,
};

#[derive(Clone)]
pub struct Backup {
    taken: Millis,
    cluster: Cluster,
    ledgers: [Ledger; OBJECTS],
}

impl World {
    /// Follows an object's message, and tells the truth about what is at the target.
    pub fn follow_message(&mut self, object: usize, undoes: bool) {
        let Some(live) = self.object(object) else {
            return;
        };
        let mut conditions = live.status.conditions.iter();
        let Some(stall) = conditions.find(|condition| condition.kind == "Stalled") else {
            return;
        };
        if live.status.observed_generation != live.generation {
            return;
        }
        let message = &stall.message;
        self.note(|| format!("a person answers {} on object {object}", stall.reason));
        let own = self.in_charge_of(object).first().copied();
        let is_elsewhere = own.is_some_and(|own| self.resources[own].target != self.config);
        let offers_to_leave = stall.reason == "TargetChanged" || message.contains("config changed");
        match &*stall.reason {
            _ if offers_to_leave => {
                let can_approve = live.status.plan.is_some();
                let points_back = (undoes || !can_approve) && is_elsewhere && self.repoint();
                if !points_back && !can_approve {
                    self.require(message.contains("add Create"), "a message offers no way on");
                    self.edit(object, |manifest| manifest.allowed.create = true);
                } else if !points_back {
                    self.approve(object, &live, message, true);
                }
            }
            "CreateUnconfirmed" => match own {
                Some(_) if is_elsewhere => drop(self.repoint()),
                Some(own) => {
                    let name = self.resources[own].name.clone();
                    self.edit(object, |manifest| {
                        (manifest.external_name, manifest.adopts) = (Some(name), true);
                    });
                }
                None => self.approve(object, &live, message, false),
            },
            "StateMissing" if self.late_states[object].is_some() => self.apply_late_states(),
            "StateMissing" => {
                for resource in self.in_charge_of(object) {
                    self.resources[resource].truth.state_kept = false;
                }
                self.approve(object, &live, message, false);
            }
            "AwaitingApproval" => match (live.status.plan.as_ref().map(|plan| plan.action), own) {
                (Some(Action::Replace), Some(own)) if undoes => {
                    self.rezone(object, self.resources[own].fields.zone);
                }
                _ => self.approve(object, &live, message, false),
            },
            "RecordCopied" => self.change(object, |live| live.annotation = None),
            _ if message.contains("belongs to") && live.manifest.external_name.is_none() => {
                self.delete_object(object);
            }
            "AlreadyExists" if !message.contains("belongs to") => {
                self.edit(object, |manifest| manifest.adopts = true);
            }
            _ => self.edit(object, |manifest| manifest.external_name = None),
        }
    }

    /// Runs the command at the end of the message.
    fn approve(&mut self, object: usize, live: &Object, message: &str, leaves: bool) {
        let Some(plan) = &live.status.plan else {
            return self.fail("a message asks for an approval, and there is no plan");
        };
        self.require(
            message.contains(&format!("approved-plan={}", plan.id)),
            "a message lacks its command",
        );
        if live.approved_plan.as_ref() == Some(&plan.id) {
            return;
        }
        self.ledgers[object].consents.push(Consent {
            plan: plan.id.clone(),
            action: plan.action,
            leaves,
            before_any_record: live.reported.is_none(),
            zone: live.manifest.zone,
            spent_on: None,
        });
        self.change(object, |live| live.approved_plan = Some(plan.id.clone()));
    }

    /// What a person does about the waits that are not stalls, once they want the work done.
    pub fn clear_the_way(&mut self) {
        self.observe_only = false;
        self.apply_late_states();
        for object in 0..OBJECTS {
            let is_limited = |live: Rc<Object>| {
                live.manifest.allowed != Allowed::ALL
                    && (!live.deleting || live.manifest.allowed.delete)
            };
            if self.object(object).is_some_and(is_limited) {
                self.edit(object, |manifest| manifest.allowed = Allowed::ALL);
            }
        }
        let is_going = self.object(0).is_none_or(|first| first.deleting);
        if is_going
            && self
                .object(1)
                .is_some_and(|second| second.manifest.depends_on_first)
        {
            self.delete_object(1);
        }
    }

    pub fn rezone(&mut self, object: usize, zone: u8) {
        if self
            .object(object)
            .is_some_and(|live| live.manifest.zone != zone)
        {
            self.ledgers[object].zone_edited = true;
            self.edit(object, |manifest| manifest.zone = zone);
        }
    }

    /// With no finalizer after a `kubectl replace`, Kubernetes drops the record with the object.
    pub fn delete_object(&mut self, object: usize) {
        let is_guarded = |live: Rc<Object>| live.has_finalizer || live.record(object).is_none();
        if self
            .object(object)
            .is_some_and(|live| !live.deleting && is_guarded(live))
        {
            self.change(object, |live| {
                live.deleting = true;
                live.generation += 1;
            });
        }
    }

    pub fn delete_namespace(&mut self) {
        (self.terminating, self.password) = (true, None);
        (0..OBJECTS).for_each(|object| self.delete_object(object));
    }

    /// The record survives only if `status` has caught up with it.
    pub fn kubectl_replace(&mut self, object: usize) {
        let survives = |live: Rc<Object>| {
            let annotated = live.annotation.as_ref().map(|written| &written.text);
            !live.deleting && annotated == live.status.record.as_ref()
        };
        if self.object(object).is_some_and(survives) {
            self.change(object, |live| {
                (live.annotation, live.approved_plan, live.has_finalizer) = (None, None, false);
            });
        }
    }

    pub fn copy_manifest(&mut self) {
        let is_free = self.object(1).is_none() && !self.terminating && !self.has_had_second;
        let Some(first) = self.object(0).filter(|_| is_free) else {
            return;
        };
        self.has_had_second = true;
        self.apply(1, first.manifest.clone());
        self.change(1, |copy| {
            copy.annotation.clone_from(&first.annotation);
            copy.has_finalizer = first.has_finalizer;
        });
    }

    /// While a create is open, a name would be a person's word on what it made, and so a lie.
    pub fn name_another(&mut self, object: usize) {
        let live = self.object(object);
        let open = live
            .as_ref()
            .and_then(|live| live.record(object)?.operation.as_ref());
        if self.setup.style != Style::Named && open.is_none_or(|open| open.verb != Verb::Create) {
            let name = self.create_stranger("foreign");
            self.edit(object, |manifest| manifest.external_name = Some(name));
        }
    }

    /// With no scope, a namesake at the other target cannot be told apart, so none is made to meet.
    pub fn repoint(&mut self) -> bool {
        let is_namesake = |found: &Resource| found.died.is_none() && found.truth.charge.is_none();
        let misleads = !self.setup.scoped
            && self.setup.style == Style::Named
            && self.resources.iter().any(is_namesake);
        if !misleads {
            (self.config, self.is_disturbed) = (1 - self.config, true);
        }
        !misleads
    }

    pub fn create_stranger(&mut self, name: &str) -> String {
        let is_blind = !self.setup.scoped && self.setup.style == Style::Named && self.is_disturbed;
        let is_expected = (self.has_looked && self.setup.style == Style::Named)
            || self.resources.iter().any(|earlier| earlier.name == name);
        if self.find(self.config, name).is_none() && !is_blind {
            self.resources.push(Resource {
                target: self.config,
                name: name.into(),
                fields: Fields {
                    size: 2,
                    zone: 0,
                    password: None,
                },
                earlier: None,
                made_by: None,
                // An object that has not looked yet can see it at once.
                born: if self.has_looked {
                    self.now
                } else {
                    -self.setup.settle_window
                },
                died: None,
                half_made: false,
                truth: Truth {
                    passes_for_own: is_expected,
                    ..Truth::default()
                },
            });
        }
        name.into()
    }

    pub fn tamper(&mut self, object: usize, tamper: impl FnOnce(&mut Resource)) {
        if let Some(resource) = self.in_charge_of(object).first() {
            tamper(&mut self.resources[*resource]);
        }
    }

    /// No backup is taken between a `kubectl replace` and the record's return to the annotation.
    pub fn back_up(&mut self) {
        let objects = self.cluster.objects.iter().flatten();
        if objects
            .clone()
            .all(|live| live.annotation.is_some() || live.reported.is_none())
        {
            self.backup = Some(Backup {
                taken: self.now,
                cluster: self.cluster.clone(),
                ledgers: self.ledgers.clone(),
            });
        }
    }

    /// Objects come back with new UIDs and no status, and answer for what their records lead to.
    pub fn restore(&mut self, backup: Backup, secrets: Secrets) {
        let current = std::mem::replace(&mut self.cluster, backup.cluster);
        self.late_states = Default::default();
        match secrets {
            Secrets::FromBackup => {}
            Secrets::Late => self.late_states = std::mem::take(&mut self.cluster.states),
            Secrets::Current => self.cluster.states = current.states,
        }
        (self.terminating, self.is_disturbed, self.ledgers) = (false, true, backup.ledgers);
        self.password = self.password.or(Some(0));
        self.resources.iter_mut().for_each(Resource::abandon);
        for object in 0..OBJECTS {
            let uid = self.next_version();
            self.change(object, |live| {
                (live.uid, live.generation, live.deleting) = (uid, 1, false);
                (live.status, live.reported) = (Rc::default(), None);
            });
            let live = self.object(object);
            let has_record = live
                .as_ref()
                .is_some_and(|live| live.record(object).is_some());
            let ledger = &mut self.ledgers[object];
            ledger
                .consents
                .retain(|consent| consent.before_any_record && !has_record);
            ledger.unseen_since_restore = has_record;
            // The resource may have been replaced since, which the record cannot know.
            ledger.zone_edited |= secrets == Secrets::Current;
        }
        for position in 0..self.resources.len() {
            let holds = |object: &usize| {
                let (live, secret) = (
                    &self.cluster.objects[*object],
                    &self.cluster.states[*object],
                );
                let annotated = live.as_ref().and_then(|live| live.record(*object));
                let stored = secret.as_ref().and_then(|secret| secret.record.as_ref());
                let stored = stored.map(|written| &written.record).filter(|stored| {
                    live.is_some() && annotated.is_none_or(|known| known.lineage == stored.lineage)
                });
                let newest = stored
                    .into_iter()
                    .chain(annotated)
                    .max_by_key(|record| record.sequence);
                let resource = &self.resources[position];
                // A record knows what was there before the backup, and what its open create made.
                let is_older = resource.born <= backup.taken;
                let made_it = |record: &Record| {
                    record
                        .operation
                        .as_ref()
                        .is_some_and(|open| Some(&open.id) == resource.made_by.as_ref())
                };
                newest.is_some_and(|record| {
                    resource.is_held_by(record)
                        && !self.is_shadowed(resource)
                        && ((record.tenure != Tenure::None && is_older) || made_it(record))
                })
            };
            if let [only] = (0..OBJECTS).filter(holds).collect::<Vec<_>>()[..] {
                self.resources[position].truth.charge = Some(only);
            }
        }
    }

    fn apply_late_states(&mut self) {
        for object in 0..OBJECTS {
            if let Some(mut secret) = self.late_states[object].take() {
                secret.version = self.next_version();
                // Like `kubectl create`, a restore leaves what is already there.
                self.cluster.states[object].get_or_insert(secret);
            }
        }
    }
}
