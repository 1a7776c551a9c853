_target_: faceage.matchers.facenet.FaceNet
weights: vggface2 # or casia-webface, or a file
precision: auto # or float32, bfloat16, float16
crop:
  width: 160
  height: 160
  align: box
  margin: 14
