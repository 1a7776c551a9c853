"""What faceage keeps on disk between runs: the cache and downloaded files."""
