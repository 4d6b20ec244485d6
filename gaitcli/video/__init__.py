"""From a video of a fixed camera to the masks of one walker."""
