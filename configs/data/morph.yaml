_target_: faceage.Morph
