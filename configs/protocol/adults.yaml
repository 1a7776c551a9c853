# Growth is not aging, so images known to be taken before 18 are dropped.
min_age: 18
min_gap_months: 0
min_images: 2
min_span_years: 0
