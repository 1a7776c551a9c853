measure: auto
