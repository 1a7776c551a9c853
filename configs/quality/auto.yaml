measure: auto # the column if the manifest has it, and otherwise rqs
column: quality
weights: null
