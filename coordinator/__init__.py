"""The coordinator: the gRPC service, the round loop and the run store."""
