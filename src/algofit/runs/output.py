"""Scanning a program's output stream in bounded memory, without a temporary file."""

import hashlib
import re
from collections import deque
from collections.abc import Sequence

MAX_STORED_BYTES = 2**26
_BLOCK_BYTES = 2**22
_OVERLAP_CHARACTERS = 2**16  # a match of up to this length may span two blocks


class OutputScanner:
    """Records a stream's last match of each of `patterns`, its hash, and its text if it is small.

    The texts in `masked` do not enter the hash.

    Attributes
    ----------
    matches
        The last match of each pattern that has one. Lines end in a line feed.
    tail
        The end of the stream.
    is_blank
        Whether the stream has only white space.
    """

    def __init__(
        self, patterns: Sequence[re.Pattern[str]] = (), masked: Sequence[str] = ()
    ) -> None:
        self.matches: dict[re.Pattern[str], re.Match[str]] = {}
        self.tail = ""
        self.is_blank = True
        self._patterns, self._masked = patterns, masked
        self._pending = bytearray()
        self._blocks: list[str] = []
        self._byte_count = 0
        self._hash = hashlib.blake2b(digest_size=8)

    def append_bytes(self, data: bytes) -> None:
        """Append `data` to the stream, and scan each block that it completes."""
        self._pending += data
        while len(self._pending) >= _BLOCK_BYTES:
            self._scan_block(self._pending.rfind(b"\n", 0, _BLOCK_BYTES) + 1 or _BLOCK_BYTES)

    def close(self) -> None:
        """Scan the rest of the stream."""
        self._scan_block(len(self._pending))

    def get_text(self) -> str | None:
        """Return the whole stream, or None if it exceeds ``MAX_STORED_BYTES``."""
        return "".join(self._blocks) if self._byte_count <= MAX_STORED_BYTES else None

    def get_digest(self) -> str:
        """Return the hash of the stream."""
        return self._hash.hexdigest()

    def _scan_block(self, size: int) -> None:
        block = self._pending[:size].decode(errors="surrogateescape")
        del self._pending[:size]
        self._byte_count += size
        self._blocks = [*self._blocks, block] if self._byte_count <= MAX_STORED_BYTES else []

        window = self.tail + block.replace("\r\n", "\n")
        for pattern in self._patterns:
            for match in deque(pattern.finditer(window), maxlen=1):
                if match.end() >= len(self.tail):  # an earlier match belongs to the previous block
                    self.matches[pattern] = match
        self.tail = window[-_OVERLAP_CHARACTERS:]

        for text in self._masked:
            block = block.replace(text, "")
        self.is_blank &= not block.strip()
        self._hash.update(block.encode(errors="surrogateescape"))
