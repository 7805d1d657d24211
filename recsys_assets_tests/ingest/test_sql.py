import pytest

from recsys_assets.ingest.sql import is_out_of_room


@pytest.mark.parametrize(("root", "expected"), [(OSError(28, "No space left on device"), True), (KeyError(), False)])
def test_a_full_disk_is_found_behind_other_errors_that_form_a_loop(root, expected):
    outer, inner = RuntimeError("the step failed"), ValueError("can't log")
    outer.__cause__, inner.__context__, root.__context__ = inner, root, outer
    assert is_out_of_room(outer) == expected
