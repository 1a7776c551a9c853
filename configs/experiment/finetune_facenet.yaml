# @package _global_
# Fine-tune FaceNet's last blocks: faceage train experiment=finetune_facenet data.path=FILE
defaults:
  - override /matcher: cnn

matcher:
  backbone:
    name: inception
    pretrained: vggface2
    layers: [repeat_3, block8, last_linear]
  margin:
    size: 0.2
  augmentation:
    flip: 0.5
    gray: 0.2
  training:
    epochs: 8
    batch_size: 32
    learning_rate: 1e-4
    head_learning_rate: 1e-3
    check_every: 14
