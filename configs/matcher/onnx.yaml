_target_: faceage.Onnx
