_target_: faceage.matchers.onnx.ArcFace
weights: ??? # one of InsightFace's recognition files, such as w600k_r50.onnx
name: ArcFace # this and the next two are for the report
training_set: not known
license: non-commercial research only
channels: rgb # or bgr
mean: [127.5] # becomes 0, and std 1, if the graph scales the pixels itself
std: [127.5]
output: null # the embedding's name, if the model has several outputs
crop:
  width: 112
  height: 112
  align: five_points
  margin: 0
