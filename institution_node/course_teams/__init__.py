"""The reports for course teams, which describe groups and never one learner."""
