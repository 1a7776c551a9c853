_target_: faceage.data.layouts.AgeDB
path: ??? # the folder of images
