"""What lies around a run: the cache, fingerprints, downloads and settings."""
