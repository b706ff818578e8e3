"""Files are written whole, keep their permissions, and streams are appended to."""

import os
import stat

import pytest

from phuber_jax.files import making_folder, replacing


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_is_overwritten_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "out.csv").write_text("old")
    path.chmod(mode)
    (link := tmp_path / "link.csv").symlink_to(path)
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_an_open_descriptor_gets_all_of_the_text_or_none(tmp_path):
    (log := tmp_path / "log").write_text("old ")
    with log.open("a") as file:
        with pytest.raises(KeyError), replacing(f"/dev/fd/{file.fileno()}") as scratch:
            scratch.write_text("half")
            raise KeyError
        with replacing(f"/dev/fd/{file.fileno()}") as scratch:
            scratch.write_text("new")
    assert log.read_text() == "old new"


def test_a_named_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with replacing(pipe) as scratch:
            scratch.write_text("new")
        assert reader.read() == "new" and pipe.is_fifo()


def test_only_new_folders_that_stay_empty_are_removed(tmp_path):
    with making_folder(tmp_path / "empty" / "too"), making_folder(tmp_path / "used"):
        (tmp_path / "used" / "file").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["used"]
