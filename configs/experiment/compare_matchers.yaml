# @package _global_
# Three matchers on the same subjects: faceage evaluate -m experiment=compare_matchers data.path=FILE
hydra:
  sweeper:
    params:
      matcher: eigenfaces,cnn,facenet
