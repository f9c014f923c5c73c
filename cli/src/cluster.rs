//! Talks to the cluster for a command.
