"""What runs cost each learner: the accountants, the ledger, the audit log and the report."""
