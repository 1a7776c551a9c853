_target_: faceage.FaceNet
