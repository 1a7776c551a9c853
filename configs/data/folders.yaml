_target_: faceage.Folders
