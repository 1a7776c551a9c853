_target_: faceage.Synthetic
