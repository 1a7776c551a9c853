_target_: faceage.Cacd
