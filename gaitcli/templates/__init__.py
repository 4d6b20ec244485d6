"""From aligned frames to templates, and from templates to Gabor features."""
