_target_: faceage.data.synthetic.source.Synthetic
subjects: 200
seed: 0
path: null # where to keep the drawings; by default in the cache
