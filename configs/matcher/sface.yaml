_target_: faceage.SFace
