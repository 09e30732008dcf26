"""Secure aggregation, DP-SGD, the privacy ledger and identities."""
