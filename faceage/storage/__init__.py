"""What faceage keeps on disk: the cache and its keys, weights, and the run folder."""
