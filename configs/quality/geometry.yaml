measure: geometry
