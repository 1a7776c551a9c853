_target_: faceage.FGNet
