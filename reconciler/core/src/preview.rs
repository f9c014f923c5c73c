//! The `Preview` kind.
