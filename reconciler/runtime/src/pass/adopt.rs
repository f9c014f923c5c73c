//! Reads the state that `spec.adoptStateFrom` offers.

use windlass_core::{
    answer::State,
    api::{Key, annotation},
    problem::Problem,
    queue::Wake,
};

use super::{
    Pass,
    inputs::{self, unreadable},
};
use crate::{cluster::Topic, store::state};

impl Pass<'_> {
    pub(super) async fn read_offered_state(&self, key: &Key) -> Result<State, Problem> {
        let found = inputs::read(self.context, self.interests, &self.object, key);
        let Some(secret) = found.await? else {
            return Err(Problem::waiting(format!(
                "adoptStateFrom: {key} does not exist; create it with the keys state and version"
            )));
        };
        let owner = secret
            .annotation(annotation::STATE_OF)
            .and_then(Key::decode);
        if let Some(owner) = owner.filter(|owner| owner.state_secret() == *key)
            && self.exists(&owner).await?
        {
            return Err(Problem::invalid(format!(
                "adoptStateFrom: {key} is the state of {owner}, which still exists; \
                 name another Secret, or let that object go first"
            )));
        }
        state::unpack(&secret).ok_or_else(|| {
            Problem::invalid(format!(
                "adoptStateFrom: {key} holds no usable state; its key state must be gzipped, \
                 and at most 8 MiB unpacked, and its key version a whole number"
            ))
        })
    }

    /// Asks the API server, as the other object's kind may not be listed yet.
    async fn exists(&self, owner: &Key) -> Result<bool, Problem> {
        self.interests
            .follow(Topic::Object(owner.clone()), Wake::Change);
        let Some(watched) = self.context.kinds.of(owner) else {
            return Ok(false);
        };
        let live = watched.refresh(self.context, owner).await;
        Ok(live.map_err(|error| unreadable(owner, &error))?.is_some())
    }
}
