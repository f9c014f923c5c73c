//! Late initialization.
