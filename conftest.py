import pytest


@pytest.fixture(autouse=True)
def doctests_run_in_a_scratch_folder(request):
    """An example may read `examples/`, and write files, as it would for a user in a clone."""
    if isinstance(request.node, pytest.DoctestItem):
        folder, monkeypatch = map(request.getfixturevalue, ("tmp_path", "monkeypatch"))
        (folder / "examples").symlink_to(request.config.rootpath / "examples")
        monkeypatch.chdir(folder)
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
