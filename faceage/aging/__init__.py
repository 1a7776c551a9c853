"""For how many years does a matcher keep recognizing a person? Deb et al.'s study."""
