//! Write a windlass provider in Rust.
