"""The files on disk. No other package imports h5py.

Each module uses only those before it: outputs, upgrade, hdf5, model, data, and then the rest.
h5py is imported inside the functions that need it, since many commands touch no HDF5 file.
"""
