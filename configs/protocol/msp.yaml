# The rules of Deb et al.'s MSP data set.
min_gap_months: 1
min_images: 4
min_span_years: 5
