//! The plugin protocol's messages. They hold secrets, so none may be logged.

#![allow(clippy::pedantic)]

include!(concat!(env!("OUT_DIR"), "/plugin.rs"));

/// These messages, as an encoded `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
