//! The CRD of `Preview`.
