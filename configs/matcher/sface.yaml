_target_: faceage.matchers.onnx.SFace
weights: hf://opencv/face_recognition_sface/face_recognition_sface_2021dec.onnx # or a file
name: SFace # this and the next two are for the report
training_set: not known
license: Apache-2.0
channels: rgb # or bgr
mean: [0.0] # of pixels in 0 to 255; one value, or one per channel
std: [1.0]
output: null # the embedding's name, if the model has several outputs
crop:
  width: 112
  height: 112
  align: five_points
  margin: 0
