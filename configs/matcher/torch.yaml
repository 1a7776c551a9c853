_target_: faceage.TorchMatcher
