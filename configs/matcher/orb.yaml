# Own-race bias (Ricanek et al.), not OpenCV's ORB keypoints.
_target_: faceage.OwnRaceBias
