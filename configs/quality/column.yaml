measure: column
column: quality
