_target_: faceage.MobileFaceNet
