_target_: faceage.AdaFace
