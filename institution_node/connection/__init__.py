"""The gRPC client. It sees the node only as a `Participant`, and so holds no data."""
