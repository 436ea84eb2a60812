import pytest

from tests.vfs.mapped.server import serve


@pytest.fixture(scope="module")
def mount(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("mapped") / "mount") as mount:
        yield mount


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    (source / "tree/sub").mkdir(parents=True)
    (source / "tree/void").mkdir()
    (source / "tree/sub/leaf").write_text("leaf")
    (source / "tree/link").symlink_to("sub/leaf")
    (source / "a").write_text("alpha")
    (source / "b").write_text("beta")
    return source
