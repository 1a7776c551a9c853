# Every subject with two usable images.
min_age: 0
min_gap_months: 0
min_images: 2
min_span_years: 0
