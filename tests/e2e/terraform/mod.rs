//! The Terraform bridge behind the reconciler, with real plugins.

pub fn tests() -> Vec<crate::support::Test> {
    let suites: Vec<Vec<crate::support::Test>> = vec![];
    suites.into_iter().flatten().collect()
}
