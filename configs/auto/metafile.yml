Collections:
- Name: Auto
  README: configs/auto/README.md
Models:
- Name: auto_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: Auto
  Config: configs/auto/auto_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: auto_faster-rcnn_r50-fpn_cityscapes-to-foggy
  In Collection: Auto
  Config: configs/auto/auto_faster-rcnn_r50-fpn_cityscapes-to-foggy.py
- Name: auto_faster-rcnn_vgg16_sim10k-to-cityscapes
  In Collection: Auto
  Config: configs/auto/auto_faster-rcnn_vgg16_sim10k-to-cityscapes.py
- Name: auto_faster-rcnn_vgg16_kitti-to-cityscapes
  In Collection: Auto
  Config: configs/auto/auto_faster-rcnn_vgg16_kitti-to-cityscapes.py
- Name: auto_faster-rcnn_r101_voc-to-clipart
  In Collection: Auto
  Config: configs/auto/auto_faster-rcnn_r101_voc-to-clipart.py
- Name: auto_faster-rcnn_r101_voc-to-watercolor
  In Collection: Auto
  Config: configs/auto/auto_faster-rcnn_r101_voc-to-watercolor.py
- Name: auto_faster-rcnn_vit-small_cityscapes-to-foggy
  In Collection: Auto
  Config: configs/auto/auto_faster-rcnn_vit-small_cityscapes-to-foggy.py
- Name: auto_faster-rcnn_vit-base_cityscapes-to-foggy
  In Collection: Auto
  Config: configs/auto/auto_faster-rcnn_vit-base_cityscapes-to-foggy.py
