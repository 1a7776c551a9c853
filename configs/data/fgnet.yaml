_target_: faceage.datasets.layouts.FGNet
path: null # with none, it is downloaded once
