_target_: faceage.datasets.layouts.Cacd
path: ??? # the folder of images
