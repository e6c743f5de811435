import pytest
from click.testing import CliRunner

from otelbridge.cli import main
from tests.support.receiver import Receiver


@pytest.fixture
def imported(tmp_path):
    """Imports paths, and contents that it first writes to files without an extension. The result has `spans`."""

    def run(*sources, options=(), **invocation):
        paths = []
        for number, source in enumerate(sources, 1):
            if isinstance(source, str | bytes):
                content = source.encode() if isinstance(source, str) else source
                (source := tmp_path / f"file{number}").write_bytes(content)
            paths.append(str(source))
        with Receiver() as receiver:
            arguments = ["import", *paths, "--endpoint", receiver.url, *options]
            result = CliRunner().invoke(main, arguments, catch_exceptions=False, **invocation)
        result.spans, result.complaints = receiver.spans, result.stderr.replace(f"{tmp_path}/", "").splitlines()
        return result

    return run
