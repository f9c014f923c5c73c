//! A small fake cloud for demonstrations, fault tests and benchmarks.
//!
//! Each resource is a JSON file, so that it can be counted and changed from outside.

mod fields;
mod kinds;
mod store;

use std::{fs, io, marker::PhantomData, path::Path};

use windlass_sdk::{Kinds, Provider};

use kinds::{Bucket, Flavor, Resources, Server, Ticket};
use store::Store;

/// The provider of the group `sandbox.windlass.io`.
pub struct Sandbox {
    root: std::path::PathBuf,
}

impl Sandbox {
    /// Keeps its resources under `dir`, which is made if it is missing.
    pub fn open(dir: &Path) -> io::Result<Self> {
        for kind in [Bucket::KIND, Server::KIND, Ticket::KIND] {
            fs::create_dir_all(dir.join(kind.to_lowercase()))?;
        }
        Ok(Self {
            root: dir.canonicalize()?,
        })
    }

    fn resources<F: Flavor>(&self) -> Resources<F> {
        Resources {
            store: Store::new(self.root.join(F::KIND.to_lowercase())),
            scope: self.root.display().to_string(),
            flavor: PhantomData,
        }
    }
}

impl Provider for Sandbox {
    const GROUP: &'static str = "sandbox.windlass.io";
    const RELEASE: &'static str = env!("CARGO_PKG_VERSION");
    type Config = ();

    fn kinds(&self) -> Kinds<()> {
        Kinds::new()
            .with(self.resources::<Bucket>())
            .with(self.resources::<Server>())
            .with(self.resources::<Ticket>())
    }
}

#[cfg(test)]
mod tests;
