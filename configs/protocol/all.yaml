# Every subject with two usable images.
min_age: 0
