_target_: faceage.data.fgnet.FGNet
path: null # with none, it is downloaded once
