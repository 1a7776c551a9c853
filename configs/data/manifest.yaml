_target_: faceage.data.manifest.Manifest
path: ???
population: null # manifests with the same one share subject IDs; by default, those in one folder
