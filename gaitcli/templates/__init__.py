"""Energy images and their Gabor magnitudes."""
