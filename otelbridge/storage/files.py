"""Traces hold users' conversations, so every directory of ours is private."""

from pathlib import Path


def private_directory(path: Path) -> Path:
    """Creates the directory, and any missing parents, with mode 0700."""
    if not path.is_dir():
        private_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def private_file(path: Path) -> Path:
    """Creates the file with mode 0600, which counts where the user has chosen a directory that others can read."""
    private_directory(path.parent)
    if not path.exists():
        path.touch(mode=0o600)
    return path
