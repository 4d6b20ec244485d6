"""The stages, which join the other packages."""
