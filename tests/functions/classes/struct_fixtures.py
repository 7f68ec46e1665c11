"""What the tests of classes share."""

import gc

import pytest

from hotloop._hotloop import live_blocks


@pytest.fixture(autouse=True)
def no_leak():
    gc.collect(0)
    before = live_blocks()
    yield
    if live_blocks() != before:
        gc.collect()
    assert live_blocks() == before
