import json

import pytest

from bayeslimits.errors import InputError
from bayeslimits.formats import load


@pytest.fixture
def write(tmp_path):
    """Write text, bytes or a JSON tree to a file of this name, and return its path."""

    def write(name, content):
        if isinstance(content, dict):
            content = json.dumps(content)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def refusal(write):
    """The message with which a file is refused, which must name the file once."""

    def refusal(name, content, reader=load, **options):
        path = write(name, content)
        with pytest.raises(InputError) as caught:
            reader(path, **options)
        assert str(caught.value).startswith(str(path))
        assert str(caught.value).count(str(path)) == 1
        return str(caught.value).removeprefix(str(path))

    return refusal
