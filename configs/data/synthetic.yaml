_target_: faceage.synthetic.source.Synthetic
subjects: 200
seed: 0
path: null # where to keep the drawings; by default in the cache
