measure: rqs
weights: null # a folder from faceage train; by default our own
