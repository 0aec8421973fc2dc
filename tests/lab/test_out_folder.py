import pytest

from cachelab.errors import InputError
from cachelab.runner.session import require_empty


def test_a_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write .*Not a directory"):
        require_empty(tmp_path / "file" / "runs" / "first")


def test_trying_a_folder_leaves_nothing_in_it(tmp_path):
    require_empty(tmp_path / "runs" / "first")
    require_empty(tmp_path)
    assert list(tmp_path.iterdir()) == []
