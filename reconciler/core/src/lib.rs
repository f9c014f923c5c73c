//! The decisions of the windlass reconciler, free of I/O.
