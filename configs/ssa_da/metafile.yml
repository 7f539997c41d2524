Collections:
- Name: SSA-DA
  README: configs/ssa_da/README.md
  Paper:
    Title: Bi-Dimensional Feature Alignment for Cross-Domain Object Detection
    URL: https://arxiv.org/abs/2011.07205
Models:
- Name: ssa-da_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: SSA-DA
  Config: configs/ssa_da/ssa-da_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: ssa-da_faster-rcnn_vgg16_sim10k-to-cityscapes
  In Collection: SSA-DA
  Config: configs/ssa_da/ssa-da_faster-rcnn_vgg16_sim10k-to-cityscapes.py
- Name: ssa-da_faster-rcnn_vgg16_kitti-to-cityscapes
  In Collection: SSA-DA
  Config: configs/ssa_da/ssa-da_faster-rcnn_vgg16_kitti-to-cityscapes.py
