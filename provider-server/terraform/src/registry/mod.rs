//! Downloads plugins.
