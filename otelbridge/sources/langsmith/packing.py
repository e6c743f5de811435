"""Records as they wait on disk: zstd over JSON texts, with a NUL, which JSON never holds, between them."""

from collections.abc import Iterable, Iterator, Sequence
from compression import zstd

_PACK_BYTES = 8 * 1024 * 1024


class Packer:
    def __init__(self) -> None:
        parameter = zstd.CompressionParameter
        # The window must reach back to the previous copy of a long history.
        options = {parameter.compression_level: -1, parameter.window_log: 23, parameter.checksum_flag: 1}
        self._compressor = zstd.ZstdCompressor(options=dict(options.items()))

    def pack(self, records: Sequence[bytes]) -> bytes:
        return self._compressor.compress(b"\0".join(records), zstd.ZstdCompressor.FLUSH_FRAME)

    def packs(self, records: Iterable[bytes]) -> Iterator[bytes]:
        """For more records than should be in memory at once."""
        gathered, size = [], 0
        for record in records:
            gathered.append(record)
            if (size := size + len(record)) > _PACK_BYTES:
                yield self.pack(gathered)
                gathered, size = [], 0
        if gathered:
            yield self.pack(gathered)


def unpack(packed: bytes) -> Iterator[bytes]:
    joined, start = zstd.decompress(packed), 0
    while (end := joined.find(0, start)) >= 0:  # many times quicker than `split` on long records
        yield joined[start:end]
        start = end + 1
    yield joined[start:]
