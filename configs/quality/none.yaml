measure: none
