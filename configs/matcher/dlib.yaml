_target_: faceage.Dlib
