import os

import pytest

from machine import ROOT, USER, Account

if os.environ.get("SANDFLEET_DISPOSABLE_HOST") != "1":
    pytest.exit("These tests change kernel settings. Run them through scripts/test-cgroup-v2.", returncode=2)


@pytest.fixture(params=[ROOT, USER], ids=["root", "user"])
def account(request):
    with Account(request.param) as account:
        yield account


@pytest.fixture
def root():
    with Account(ROOT) as account:
        yield account


@pytest.fixture
def user():
    with Account(USER) as account:
        yield account
