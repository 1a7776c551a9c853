_target_: faceage.datasets.layouts.AgeDB
path: ??? # the folder of images
