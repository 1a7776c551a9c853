_target_: faceage.ArcFace
