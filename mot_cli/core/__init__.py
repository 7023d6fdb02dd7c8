"""What every layer uses: arrays, errors, files, records, zones and the Numba decorator."""
