from pathlib import Path

import pytest
from context.made_up import PRICES


@pytest.fixture(autouse=True)
def prices(store_path):
    Path("afterlog.toml").write_text(PRICES)
