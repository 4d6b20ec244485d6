"""The files on disk. No other package imports h5py."""
