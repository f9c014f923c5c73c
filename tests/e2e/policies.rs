//! Tests.

crate::support::tests![];
