_target_: faceage.CNN
