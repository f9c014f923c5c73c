//! The Terraform bridge behind the reconciler, with real plugins.

mod aws;
pub mod bridge;
mod crashes;
mod crds;
mod dev;
mod import;
mod lifecycle;
mod source;

pub fn tests() -> Vec<crate::support::Test> {
    let suites = [
        aws::tests(),
        crashes::tests(),
        crds::tests(),
        dev::tests(),
        import::tests(),
        lifecycle::tests(),
        source::tests(),
    ];
    suites.into_iter().flatten().collect()
}
