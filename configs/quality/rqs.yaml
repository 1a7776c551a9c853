measure: rqs
