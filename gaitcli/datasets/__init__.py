"""From a path to labelled sequences: layouts, manifests, archives and image files."""
