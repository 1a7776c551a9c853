_target_: faceage.matchers.embeddings.Embeddings
path: ??? # a .npy file with a row per manifest row
