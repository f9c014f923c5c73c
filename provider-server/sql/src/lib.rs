//! windlass providers for SQL databases.
