_target_: faceage.matchers.dlib.Dlib
weights: ??? # a folder with dlib's ResNet and its five-point landmark model
crop:
  width: 240
  height: 240
  align: five_points
  margin: 72
