_target_: faceage.matchers.eigenfaces.Eigenfaces
weights: null # a folder from faceage train
components: 50
metric: mahalanobis_cosine # or cosine, euclidean
max_training_images: 5000
crop:
  width: 100
  height: 110
  align: eyes
  margin: 0
pixels:
  contrast: equalize # or stretch, none
  oval: true
