_target_: faceage.matchers.adaface.AdaFace
weights: hf://minchul/cvlface_adaface_ir101_webface12m # or a folder with model.safetensors, or a file
channels: rgb # bgr for weights taken from the original AdaFace checkpoints
precision: auto # or float32, bfloat16, float16
crop:
  width: 112
  height: 112
  align: five_points
  margin: 0
