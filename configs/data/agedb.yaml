_target_: faceage.AgeDB
