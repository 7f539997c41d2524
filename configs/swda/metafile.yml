Collections:
- Name: SWDA
  README: configs/swda/README.md
  Paper:
    Title: Strong-Weak Distribution Alignment for Adaptive Object Detection
Models:
- Name: swda_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: SWDA
  Config: configs/swda/swda_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: swda_faster-rcnn_vgg16_sim10k-to-cityscapes
  In Collection: SWDA
  Config: configs/swda/swda_faster-rcnn_vgg16_sim10k-to-cityscapes.py
- Name: swda_faster-rcnn_r101_voc-to-clipart
  In Collection: SWDA
  Config: configs/swda/swda_faster-rcnn_r101_voc-to-clipart.py
- Name: swda_faster-rcnn_r101_voc-to-watercolor
  In Collection: SWDA
  Config: configs/swda/swda_faster-rcnn_r101_voc-to-watercolor.py
