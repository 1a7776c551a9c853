_target_: faceage.Embeddings
