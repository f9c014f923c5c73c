//! The PostgreSQL provider behind the reconciler, with an admin who is no superuser, over verified TLS.

mod configs;
mod databases;
mod grants;
mod initial;
pub mod tenant;
mod users;

pub fn tests() -> Vec<crate::support::Test> {
    let suites = [
        configs::tests(),
        databases::tests(),
        grants::tests(),
        initial::tests(),
        users::tests(),
    ];
    suites.into_iter().flatten().collect()
}
