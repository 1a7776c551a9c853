_target_: faceage.datasets.layouts.Folders
path: ??? # holds a folder for each subject
population: null # data sets with the same one share subject IDs
