"""The stated limits on input. docs/data.md lists them."""

FRAME_PIXELS = 36_000_000  # Above 8K video.
SEQUENCE_FRAMES = 20_000  # Over ten minutes at 30 frames a second.
SEQUENCE_BYTES = 1 << 30  # A sequence's files together, and again its aligned frames.
FILE_BYTES = 256 << 20
NESTED_ARCHIVE_BYTES = 1 << 30
UNPACKED_BYTES = 256 << 30  # One archive. OU-MVLP's silhouettes are a fraction of this.
ARCHIVE_DEPTH = 3
NAME_LENGTH = 4096  # A path in an archive, or a manifest's cell. Python parses 4,300 digits.
TAR_HEADER_BYTES = 64 << 10  # One member's long name, pax record and sparse map together.
LISTING_BYTES = 32 << 20  # An archive's table of contents, in memory...
LISTING_BYTES_PER_BYTE = 100  # ...and this much more for each byte of the archive.
REPEATED_BYTES = 64 << 20  # Frames that a pickle stores once and lists again.
TEMPLATE_SIDE = 2048
TEXT_BYTES = 256 << 20  # Manifests, protocols and subject lists.
MOST_REPEATS = 10_000  # Random splits, and walks enrolled in each.
