_target_: faceage.Manifest
