"""From an image file to the crop that a matcher needs: decode, detect, crop."""
