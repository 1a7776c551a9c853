# The rules of Deb et al.'s PCSO data set.
min_gap_months: 1
min_images: 5
min_span_years: 5
