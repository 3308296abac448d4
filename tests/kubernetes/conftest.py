import os

import pytest

if "TEST_CLUSTER_DIR" not in os.environ:
    pytest.exit("These tests change a cluster. Run them through scripts/test-kubernetes.", returncode=2)

pytest.register_assert_rewrite("harness", "leases", "test_contract")
