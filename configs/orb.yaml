# ORB is own-race bias (Ricanek et al.), not OpenCV's keypoints.
defaults:
  - data: manifest
  - part/images
  - part/run
  - _self_
  - experiment: null

orb:
  groups: null # the values of race to study; by default all
  gender: null # study only this one
  enroll_age: null # the youngest and oldest age at enrollment, as [20,35]
  test_subjects: 30 # per group and draw
  rank: 3 # a search succeeds at this rank or better
  draws: 50
  training_subjects: 60 # per space, one image each
  components: 30 # of every space
  threshold_sds: 2.0 # of the Euclidean threshold rule
  shuffle_labels: false # true is a negative control: the spaces should then show no gain
  router:
    exemplars: 15 # per group
    components: 10
    neighbors: 5
  crop:
    width: 100
    height: 110
    align: eyes
    margin: 0
  pixels:
    contrast: stretch # or equalize, none
    oval: true
report:
  faces: false # true shows each space's mean face and eigenfaces on real data
