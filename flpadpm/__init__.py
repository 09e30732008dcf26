"""Federated early warning of student dropout."""
