import os

# Only `make test-studies` installs PySyft. There these tests must run, and so never skip.
collect_ignore_glob = [] if "FLPADPM_TEST_STUDIES" in os.environ else ["test_*.py"]
