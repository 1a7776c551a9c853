_target_: faceage.matchers.onnx.Onnx
weights: ??? # a file, or hf://OWNER/MODEL/FILE
name: the ONNX model # this and the next two are for the report
training_set: not known
license: not known
channels: rgb # or bgr
mean: [127.5] # of pixels in 0 to 255; one value, or one per channel
std: [127.5]
output: null # the embedding's name, if the model has several outputs
crop:
  width: 112
  height: 112
  align: five_points
  margin: 0
