//! Writes `exports`.
