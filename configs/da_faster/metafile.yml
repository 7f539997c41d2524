Collections:
- Name: DA-Faster
  README: configs/da_faster/README.md
  Paper:
    Title: Domain Adaptive Faster R-CNN for Object Detection in the Wild
Models:
- Name: da-faster_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: DA-Faster
  Config: configs/da_faster/da-faster_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: da-faster_faster-rcnn_vgg16_sim10k-to-cityscapes
  In Collection: DA-Faster
  Config: configs/da_faster/da-faster_faster-rcnn_vgg16_sim10k-to-cityscapes.py
- Name: da-faster_faster-rcnn_vgg16_kitti-to-cityscapes
  In Collection: DA-Faster
  Config: configs/da_faster/da-faster_faster-rcnn_vgg16_kitti-to-cityscapes.py
- Name: da-faster_faster-rcnn_r101_voc-to-watercolor
  In Collection: DA-Faster
  Config: configs/da_faster/da-faster_faster-rcnn_r101_voc-to-watercolor.py
