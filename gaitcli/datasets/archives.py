"""Zip and tar archives, nested ones too, read in place."""

import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gaitcli.core import limits
from gaitcli.core.errors import GaitError
from gaitcli.datasets.headers import HeaderError
from gaitcli.datasets.names import Chain, chain_name
from gaitcli.datasets.tars import Tar
from gaitcli.datasets.zips import Zip

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)

Archive = Zip | Tar


def room_for_names(chain: Chain) -> int:
    """The bytes that an archive's table of contents may take, by the size of the file on disk."""
    return limits.LISTING_BYTES + limits.LISTING_BYTES_PER_BYTE * os.path.getsize(chain[0][0])


@contextmanager
def open_archive(chain: Chain, content: bytes | None = None) -> Iterator[Archive]:
    """The last archive of `chain`. One that lies inside another comes with its `content`."""
    name = chain_name(chain)
    with ExitStack() as stack:
        file = stack.enter_context(open(name, "rb")) if content is None else io.BytesIO(content)
        try:
            yield Zip(file, room_for_names(chain)) if name.lower().endswith(".zip") else Tar(file)
        except (*_DAMAGE, HeaderError) as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            raise GaitError(f"{name}: damaged or unreadable archive ({cause})") from error
