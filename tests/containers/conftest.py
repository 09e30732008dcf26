import os

# Only `make test-containers` builds the image and names an engine. It fails if it cannot.
collect_ignore_glob = [] if "FLPADPM_TEST_ENGINE" in os.environ else ["test_*.py"]
