"""Measures of how well a face image will serve recognition, from 0 to 100."""
