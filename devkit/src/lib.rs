//! Installs and starts real servers for windlass development and tests.
