//! Who is woken by what. Each pass says what it read, so a change requeues just its users.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use windlass_core::{
    api::{ConfigKind, Key},
    queue::Wake,
};

use super::{ResourceId, followers::Followers};
use crate::context::Context;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// A Secret, ConfigMap, config or Provider changed, came or went.
    Object(Key),
    /// Anything in an object changed, its status included.
    Contents(Key),
    /// An object that refers to this one changed or went.
    Dependants(Key),
    /// A kind, by its group and name, has been listed.
    Listed(Arc<str>, Arc<str>),
    /// One more of our kinds has been listed, or cannot be.
    WarmedUp,
    /// What a group's provider can do has changed, or one of its kinds has been listed.
    Group(Arc<str>),
    /// The set of Providers may have changed.
    Providers,
    /// A group's `Watch` stream opened or closed, so events may have been missed.
    Callbacks(Arc<str>),
    /// An operation of a group's provider ended.
    Operation(Arc<str>, String),
    /// A resource changed at its target, or its holder let it go.
    Resource(ResourceId),
}

#[derive(Default)]
pub struct Index(Mutex<Edges>);

#[derive(Default)]
struct Edges {
    followers: HashMap<Topic, Followers>,
    topics: HashMap<Key, Vec<Topic>>,
}

impl Index {
    pub fn followers(&self, topic: &Topic) -> Vec<(Key, Wake)> {
        let edges = self.0.lock();
        (edges.followers.get(topic)).map_or_else(Vec::new, Followers::to_vec)
    }

    pub fn is_followed(&self, topic: &Topic) -> bool {
        self.0.lock().followers.contains_key(topic)
    }
}

/// The topics of one pass. Follow a topic *before* reading it, and no change can slip between.
pub struct Interests<'a> {
    context: &'a Context,
    key: &'a Key,
    followed: Mutex<HashSet<Topic>>,
}

impl<'a> Interests<'a> {
    pub fn new(context: &'a Context, key: &'a Key) -> Self {
        Self {
            context,
            key,
            followed: Mutex::default(),
        }
    }

    pub fn key(&self) -> &Key {
        self.key
    }

    pub fn follow(&self, topic: Topic, wake: Wake) {
        let is_first = self.followed.lock().insert(topic.clone());
        let mut edges = self.context.index.0.lock();
        if let Some(followers) = edges.followers.get_mut(&topic) {
            if let Some(known) = followers.get_mut(self.key) {
                *known = if is_first { wake } else { wake.max(*known) };
                return;
            }
            followers.add(self.key.clone(), wake);
        } else {
            let first = Followers::One(self.key.clone(), wake);
            edges.followers.insert(topic.clone(), first);
        }
        edges
            .topics
            .entry(self.key.clone())
            .or_default()
            .push(topic);
    }

    /// Whether this pass has followed it.
    pub fn has_followed(&self, topic: &Topic) -> bool {
        self.followed.lock().contains(topic)
    }

    /// Takes back a topic that turned out not to matter.
    pub fn unfollow(&self, topic: &Topic) {
        self.followed.lock().remove(topic);
    }

    /// Drops what earlier passes followed and this one did not.
    pub fn commit(self) {
        let followed = self.followed.into_inner();
        let mut unfollowed = Vec::new();
        let mut edges = self.context.index.0.lock();
        let mut topics = edges.topics.remove(self.key).unwrap_or_default();
        for topic in topics.extract_if(.., |topic| !followed.contains(topic)) {
            let Some(followers) = edges.followers.get_mut(&topic) else {
                continue;
            };
            if followers.remove_is_last(self.key) {
                edges.followers.remove(&topic);
                unfollowed.push(topic);
            }
        }
        if !topics.is_empty() {
            topics.shrink_to_fit();
            edges.topics.insert(self.key.clone(), topics);
        }
        drop(edges);

        for topic in unfollowed {
            match topic {
                Topic::Object(key) if key.group.is_empty() => self.context.sources.evict(&key),
                Topic::Object(key) if ConfigKind::is_config(&key.kind) => {
                    self.context.holds.review();
                }
                Topic::Contents(key) => self.context.foreign.evict(&key),
                _ => {}
            }
        }
    }
}
