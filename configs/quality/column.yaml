measure: column
