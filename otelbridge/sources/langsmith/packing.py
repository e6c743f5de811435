"""Records as they wait on disk: zstd over JSON texts, with a NUL, which JSON never holds, between them."""

import sys
from collections.abc import Sequence

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["Packer", "unpack", "zstd"]


class Packer:
    def __init__(self) -> None:
        parameter = zstd.CompressionParameter
        # The window must reach back to the previous copy of a long history.
        options = {parameter.compression_level: -1, parameter.window_log: 23, parameter.checksum_flag: 1}
        self._compressor = zstd.ZstdCompressor(options=dict(options.items()))

    def pack(self, records: Sequence[bytes]) -> bytes:
        return self._compressor.compress(b"\0".join(records), zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(packed: bytes) -> list[bytes]:
    return zstd.decompress(packed).split(b"\0")
