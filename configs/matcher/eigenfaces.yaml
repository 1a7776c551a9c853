_target_: faceage.Eigenfaces
