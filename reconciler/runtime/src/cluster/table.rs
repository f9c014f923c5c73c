//! A cache of one kind that both a watch and our own requests feed, and that never goes back.

use std::collections::HashMap;

use kube::{api::ObjectMeta, runtime::watcher::Event};
use windlass_core::api::Key;

/// Resource versions of one kind are integers that grow.
pub fn version_of(metadata: &ObjectMeta) -> u64 {
    metadata
        .resource_version
        .as_deref()
        .and_then(|text| text.parse().ok())
        .unwrap_or_default()
}

pub struct Table<V> {
    rows: HashMap<Key, Row<V>>,
    /// Counts lists. A row of an earlier one is dropped when the current one ends.
    list: u32,
    /// The watch has delivered everything up to this version.
    watched: u64,
    /// The highest version in the list under way.
    listed: u64,
    /// Counts the objects that lists have brought.
    arrivals: u64,
    synced: bool,
    was_synced: bool,
    /// Whether two values of one version are still a change.
    differ: fn(&V, &V) -> bool,
}

struct Row<V> {
    version: u64,
    list: u32,
    value: V,
}

pub struct Change<V> {
    pub key: Key,
    pub old: Option<V>,
    pub new: Option<V>,
}

/// One object as the API server sent it.
pub struct Entry<V> {
    pub key: Key,
    pub version: u64,
    pub value: V,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self::new(|_, _| false)
    }
}

impl<V> Table<V> {
    pub fn new(differ: fn(&V, &V) -> bool) -> Self {
        Self {
            rows: HashMap::new(),
            list: 0,
            watched: 0,
            listed: 0,
            arrivals: 0,
            synced: false,
            was_synced: false,
            differ,
        }
    }
}

impl<V: Clone> Table<V> {
    /// Whether a list has ended, so that absence means something.
    pub fn is_synced(&self) -> bool {
        self.synced
    }

    /// Whether any list has ended, even one that is no longer trusted.
    pub fn was_synced(&self) -> bool {
        self.was_synced
    }

    /// Makes absence mean nothing until the next list has ended.
    pub fn distrust(&mut self) {
        self.synced = false;
    }

    /// Every change up to this version is in the table.
    pub fn position(&self) -> u64 {
        self.watched
    }

    pub fn arrivals(&self) -> u64 {
        self.arrivals
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn get(&self, key: &Key) -> Option<&V> {
        self.rows.get(key).map(|row| &row.value)
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut V> {
        self.rows.get_mut(key).map(|row| &mut row.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &V)> {
        self.rows.iter().map(|(key, row)| (key, &row.value))
    }

    /// Takes in a watch event.
    pub fn apply<K>(
        &mut self,
        event: Event<K>,
        read: impl FnOnce(K) -> Entry<V>,
    ) -> Vec<Change<V>> {
        let change = match event {
            Event::Init => {
                (self.list, self.watched, self.listed) = (self.list + 1, 0, 0);
                None
            }
            Event::InitApply(object) => {
                let entry = read(object);
                self.arrivals += 1;
                self.listed = self.listed.max(entry.version);
                self.put(entry)
            }
            Event::InitDone => {
                (self.synced, self.was_synced, self.watched) = (true, true, self.listed);
                let unlisted = self.rows.extract_if(|_, row| row.list != self.list);
                return unlisted
                    .map(|(key, row)| Change {
                        key,
                        old: Some(row.value),
                        new: None,
                    })
                    .collect();
            }
            Event::Apply(object) => {
                let entry = read(object);
                self.watched = entry.version;
                self.put(entry)
            }
            Event::Delete(object) => {
                let entry = read(object);
                self.watched = entry.version;
                self.forget(&entry.key, entry.version)
            }
        };
        Vec::from_iter(change)
    }

    /// Takes in the answer to one of our own requests.
    pub fn learn(&mut self, entry: Entry<V>) -> Option<Change<V>> {
        match self.rows.get_mut(&entry.key) {
            Some(row)
                if row.version == entry.version && !(self.differ)(&row.value, &entry.value) =>
            {
                row.value = entry.value;
                None
            }
            // The watch has seen this version come and go.
            None if entry.version <= self.watched => None,
            _ => self.put(entry),
        }
    }

    /// Replaces the values for which `edit` gives another.
    pub fn rewrite(&mut self, edit: impl Fn(&V) -> Option<V>) -> Vec<Change<V>> {
        let change = |(key, row): (&Key, &mut Row<V>)| {
            let new = edit(&row.value)?;
            Some(Change {
                key: key.clone(),
                old: Some(std::mem::replace(&mut row.value, new.clone())),
                new: Some(new),
            })
        };
        self.rows.iter_mut().filter_map(change).collect()
    }

    /// Drops the row, unless it is newer than `version`.
    pub fn forget(&mut self, key: &Key, version: u64) -> Option<Change<V>> {
        self.rows.get(key).filter(|row| row.version <= version)?;
        let (key, row) = self.rows.remove_entry(key)?;
        Some(Change {
            key,
            old: Some(row.value),
            new: None,
        })
    }

    pub fn version(&self, key: &Key) -> u64 {
        self.rows.get(key).map_or(0, |row| row.version)
    }

    fn put(&mut self, entry: Entry<V>) -> Option<Change<V>> {
        if let Some(row) = self.rows.get_mut(&entry.key) {
            // A new list overrules older rows, as versions go back when etcd is restored.
            let is_newer = row.version > entry.version && row.list == self.list;
            row.list = self.list;
            let is_same = row.version == entry.version && !(self.differ)(&row.value, &entry.value);
            if is_newer || is_same {
                return None;
            }
        }
        let row = Row {
            version: entry.version,
            list: self.list,
            value: entry.value.clone(),
        };
        let old = self
            .rows
            .insert(entry.key.clone(), row)
            .map(|row| row.value);
        Some(Change {
            key: entry.key,
            old,
            new: Some(entry.value),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry((name, version): (&str, u64)) -> Entry<u64> {
        Entry {
            key: Key::secret("ns", name),
            version,
            value: version,
        }
    }

    fn value(table: &Table<u64>, name: &str) -> Option<u64> {
        table.get(&Key::secret("ns", name)).copied()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_own_write() {
        let mut table = Table::default();
        table.learn(entry(("a", 5)));
        assert!(table.apply(Event::Apply(("a", 3)), entry).is_empty());
        assert!(table.apply(Event::Delete(("a", 4)), entry).is_empty());
        assert_eq!(value(&table, "a"), Some(5));
    }

    #[test]
    fn a_late_answer_does_not_bring_back_what_was_deleted() {
        let mut table = Table::default();
        table.apply(Event::Apply(("a", 5)), entry);
        table.apply(Event::Delete(("a", 6)), entry);
        table.learn(entry(("a", 5)));
        assert_eq!(value(&table, "a"), None);
    }

    #[test]
    fn a_relist_replaces_an_outline_of_the_same_version_and_sets_the_position() {
        let mut table = Table::new(|old, new| old != new);
        table.apply(Event::Apply(("a", 5)), entry);
        assert_eq!(table.rewrite(|_| Some(0)).len(), 1);
        table.apply(Event::Init, entry);
        assert_eq!(table.apply(Event::InitApply(("a", 5)), entry).len(), 1);
        assert_eq!(table.position(), 0);
        table.apply(Event::InitDone, entry);
        assert_eq!((value(&table, "a"), table.position()), (Some(5), 5));
    }

    #[test]
    fn a_relist_reports_what_vanished_and_keeps_what_we_wrote_meanwhile() {
        let mut table = Table::default();
        table.apply(Event::Apply(("gone", 1)), entry);
        table.apply(Event::Apply(("rolled-back", 9)), entry);
        table.apply(Event::Init, entry);
        table.learn(entry(("ours", 4)));
        table.apply(Event::InitApply(("rolled-back", 2)), entry);
        let changes = table.apply(Event::InitDone, entry);
        assert_eq!(
            changes
                .iter()
                .map(|change| &*change.key.name)
                .collect::<Vec<_>>(),
            ["gone"]
        );
        assert_eq!(
            (value(&table, "ours"), value(&table, "rolled-back")),
            (Some(4), Some(2))
        );
    }
}
