from pathlib import Path

import pytest

from afterlog.analysis.symptoms import symptom_settings
from afterlog.config.settings import Settings, user_folder
from afterlog.model.errors import UsageError


def test_a_projects_threshold_replaces_the_users_even_if_it_is_the_default():
    user_folder("config").mkdir(parents=True)
    own = '[symptoms]\nrepeats = 9\nerrors_in_a_row = 7\nedit_tools = ["a"]'
    (user_folder("config") / "afterlog.toml").write_text(own)
    Path("afterlog.toml").write_text('[symptoms]\nrepeats = 4\nedit_tools = ["b"]')
    merged = symptom_settings(Settings.load())
    assert (merged.repeats, merged.errors_in_a_row, merged.edit_tools) == (4, 7, ("a", "b"))


def test_a_file_that_is_only_part_of_a_bom_is_refused():
    Path("afterlog.toml").write_bytes(b"\xef")
    with pytest.raises(UsageError, match="not UTF-8"):
        symptom_settings(Settings.load())
