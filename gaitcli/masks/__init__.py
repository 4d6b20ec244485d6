"""From decoded frames to aligned walks: masks, isolation, alignment, passes and cycles."""
