import os

os.environ |= {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}

import pytest
from providers import Provider


@pytest.fixture
def provider():
    with Provider().running() as running:
        yield running
