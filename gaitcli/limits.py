"""The stated limits on input. docs/data.md lists them."""

FRAME_PIXELS = 36_000_000  # Above 8K video.
SEQUENCE_FRAMES = 20_000  # Over ten minutes at 30 frames a second.
SEQUENCE_BYTES = 1 << 30  # A sequence's files together, and again its aligned frames.
FILE_BYTES = 256 << 20
NESTED_ARCHIVE_BYTES = 1 << 30
UNPACKED_BYTES = 256 << 30  # One archive. OU-MVLP's silhouettes are a fraction of this.
ARCHIVE_DEPTH = 3
TEMPLATE_SIDE = 2048
TEXT_BYTES = 256 << 20  # Manifests, protocols and subject lists.
