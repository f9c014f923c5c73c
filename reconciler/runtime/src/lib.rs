//! The windlass reconciler: Kubernetes on one side, gRPC providers on the other.
