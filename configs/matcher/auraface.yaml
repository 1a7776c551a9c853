_target_: faceage.AuraFace
