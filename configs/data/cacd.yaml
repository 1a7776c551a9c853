_target_: faceage.data.layouts.Cacd
path: ??? # the folder of images
