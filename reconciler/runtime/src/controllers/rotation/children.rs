//! Finds, makes, retires and deletes a Rotation's children.

use std::sync::Arc;

use jiff::Timestamp;
use tracing::info;
use windlass_core::{
    api::{ConfigKind, FINALIZER, GROUP, Key},
    problem::{Problem, Reason},
    queue::{Next, Wake},
    record::Record,
    rotation::{self, Child, Order, Spec, Status, Template},
    status,
};

use super::Pass;
use crate::{
    cluster::{ApiError, Object, Topic},
    pass::Stop,
    store::{admission, metadata, objects},
};

fn describe(object: &Object) -> Option<Child> {
    let (_, epoch) = rotation::parent(&object.key, &object.controls)?;
    // A record that cannot be read may name a resource.
    let holds = |text: &str| {
        Record::decode(text)
            .ok()
            .is_none_or(|record| record.holds_resource())
    };
    Some(Child {
        key: object.key.clone(),
        epoch,
        order: Order::read(&object.controls),
        generation: object.generation,
        deleting: object.deleting,
        deadline: object.deadline,
        holds_resource: object.record().is_some_and(holds),
        conditions: object.status::<status::BriefStatus>().conditions,
    })
}

impl Pass<'_> {
    fn child_objects(&self, template: &Template) -> impl Iterator<Item = Arc<Object>> {
        let mut keys = self.context.children.of(&self.rotation.key);
        keys.retain(|key| template.is_kind_of(key));
        keys.into_iter()
            .filter_map(|key| self.context.kinds.get(&key))
    }

    pub(super) fn children(&self, template: &Template) -> Vec<Child> {
        self.child_objects(template)
            .filter_map(|object| describe(&object))
            .collect()
    }

    /// A cold cache never means that there are no children.
    pub(super) fn await_listing(&self, template: &Template) -> Result<(), Stop> {
        let (kinds, group, kind) = (&self.context.kinds, template.group(), &template.kind);
        self.interests.follow(
            Topic::Listed(group.into(), kind.as_str().into()),
            Wake::Change,
        );
        if kinds
            .watched(group, kind)
            .is_none_or(|watched| watched.is_synced())
        {
            return Ok(());
        }
        if kinds.await_warm_up(self.interests) {
            return Err(Stop::Early);
        }
        let message =
            format!("the objects of {kind} cannot be listed; check the reconciler's RBAC");
        Err(Problem::transient(Reason::ReconcileError, message).into())
    }

    fn check_kind(&self, template: &Template) -> Result<(), Problem> {
        let (group, kind) = (template.group(), &template.kind);
        if group == GROUP || ConfigKind::is_config(kind) {
            return Err(Problem::invalid(format!(
                "spec.template.kind: {kind} is not a managed kind; name one that makes a credential"
            )));
        }
        let watched = self.context.kinds.watched(group, kind);
        let Some(watched) = watched.filter(|watched| watched.is_synced()) else {
            let message = format!(
                "spec.template: no Provider serves {kind} in {group}; check the spelling, and the \
                 spec.kinds of its Provider"
            );
            return Err(Problem::new(Reason::ProviderUnavailable, message));
        };
        template.check_against(&watched.resource.api_version, &watched.resource.plural)
    }

    /// The first epoch from `least` on whose name no stranger has.
    fn free_epoch(&self, template: &Template, least: u32) -> (u32, Key) {
        let key = |epoch| template.child_key(&self.rotation.key, epoch);
        let is_free = |epoch: &u32| {
            let found = self.context.kinds.get(&key(*epoch));
            found.is_none_or(|found| found.rotation().is_some())
        };
        let epoch = (least..u32::MAX).find(is_free).unwrap_or(least);
        (epoch, key(epoch))
    }

    pub(super) async fn create_child(
        &self,
        spec: &Spec,
        least: u32,
        order: &Order,
    ) -> Result<(), Stop> {
        self.check_kind(&spec.template)?;
        let guarded = admission::install(self.context).await;
        guarded.map_err(|fault| Problem::transient(Reason::ReconcileError, fault))?;
        let (epoch, key) = self.free_epoch(&spec.template, least);
        let manifest = spec.template.child(&self.rotation.key, epoch, order);
        info!("creating {key}");
        match objects::create(self.context, &key, &manifest).await {
            Ok(_) => Ok(()),
            Err(ApiError::Refused(why)) => {
                let message = format!("spec.template: creating {key} was refused: {why}");
                Err(Problem::transient(Reason::InvalidSpec, message).into())
            }
            Err(error) => Err(Stop::from_write(&format!("creating {key}"), &error)),
        }
    }

    pub(super) async fn retire_child(&self, key: &Key, deadline: Timestamp) -> Result<(), Stop> {
        let child = self.context.kinds.get(key).ok_or(Stop::Stale)?;
        info!(%deadline, "retiring {key}");
        let written = metadata::set_deadline(self.context, &child, deadline).await;
        written.map_err(|error| Stop::from_write(&format!("retiring {key}"), &error))
    }

    /// The Rotation, and with it the target, stays until every credential is gone.
    pub(super) async fn delete_children(
        &self,
        template: &Template,
        spec: Option<&Spec>,
    ) -> Result<(Status, Next), Stop> {
        let (context, rotation) = (self.context, &self.rotation);
        if self.children(template).is_empty() {
            // A create whose answer was lost may not be in the cache yet.
            let least = self.previous.epoch.unwrap_or_default().saturating_add(1);
            let (_, key) = self.free_epoch(template, least);
            let found = context.refresh(&key).await;
            found.map_err(|error| Stop::from_write(&format!("reading {key}"), &error))?;
        }
        for child in self.child_objects(template).filter(|child| !child.deleting) {
            self.heed_observe_only(&child.key.group)?;
            // Without its finalizer, as after `kubectl replace`, it would go and leave its resource.
            if child.has_finalizer(FINALIZER) || child.status::<status::Status>().record.is_none() {
                let deleted = objects::delete(context, &child).await;
                deleted.map_err(|error| {
                    Stop::from_write(&format!("deleting {}", child.key), &error)
                })?;
            }
        }
        let children = self.children(template);
        if children.is_empty() {
            self.delete_target(spec).await?;
            let written = metadata::set_finalizer(context, rotation, FINALIZER, false).await;
            written.map_err(|error| Stop::from_write("removing the finalizer", &error))?;
            return Err(Stop::Released);
        }
        let status = self
            .previous
            .deleting(&children, rotation.generation, Timestamp::now());
        Ok((status, self.next_look(None, None)))
    }
}
