"""Measurements that stand apart from the product and its tests."""
