"""The protocol's messages and services, generated from `proto/*.proto` by `make stubs`."""
