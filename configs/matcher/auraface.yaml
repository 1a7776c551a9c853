_target_: faceage.matchers.onnx.AuraFace
weights: hf://fal/AuraFace-v1/glintr100.onnx # or a file
name: AuraFace # this and the next two are for the report
training_set: not known
license: Apache-2.0
channels: rgb # or bgr
mean: [127.5] # becomes 0, and std 1, if the graph scales the pixels itself
std: [127.5]
output: null # the embedding's name, if the model has several outputs
crop:
  width: 112
  height: 112
  align: five_points
  margin: 0
