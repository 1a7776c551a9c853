# Own-race bias (Ricanek et al.), not OpenCV's ORB keypoints: one PCA space per group.
_target_: faceage.matchers.orb.OwnRaceBias
weights: null # a folder from faceage train
groups: null # the values of race to train on; by default all
components: 50
max_training_images: 2500 # per group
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
