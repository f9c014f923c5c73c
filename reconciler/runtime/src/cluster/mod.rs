//! What the reconciler knows of the cluster: watches, caches, and who cares about what.

mod api;
pub mod census;
mod claims;
mod dependants;
pub mod feed;
mod followers;
mod foreign;
pub mod handover;
mod index;
mod kinds;
mod namespaces;
mod object;
mod packed;
mod raw;
mod sources;
mod table;
pub mod watch;

use std::time::Duration;

pub use api::{Api, ApiError};
pub use claims::{Claims, Reservation, ResourceId, Stake};
pub use dependants::Dependants;
pub use foreign::{Foreign, not_namespaced};
pub use index::{Index, Interests, Topic};
pub use kinds::{Kinds, Watched};
pub use namespaces::Namespaces;
pub use object::Object;
pub use sources::{Document, Sources};

/// Objects in one answer to a list. A page is in memory several times while it is read.
const PAGE: u32 = 200;
/// For every API server to take up a changed CRD, and for writes that began before it to land. None
/// says when that is so.
pub const SCHEMA_LAG: Duration = Duration::from_secs(3);
