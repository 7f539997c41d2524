Collections:
- Name: Source-only
  README: configs/source_only/README.md
Models:
- Name: source-only_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: Source-only
  Config: configs/source_only/source-only_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: source-only_faster-rcnn_vgg16_sim10k-to-cityscapes
  In Collection: Source-only
  Config: configs/source_only/source-only_faster-rcnn_vgg16_sim10k-to-cityscapes.py
- Name: source-only_faster-rcnn_vgg16_kitti-to-cityscapes
  In Collection: Source-only
  Config: configs/source_only/source-only_faster-rcnn_vgg16_kitti-to-cityscapes.py
- Name: source-only_faster-rcnn_r101_voc-to-clipart
  In Collection: Source-only
  Config: configs/source_only/source-only_faster-rcnn_r101_voc-to-clipart.py
- Name: source-only_faster-rcnn_r101_voc-to-watercolor
  In Collection: Source-only
  Config: configs/source_only/source-only_faster-rcnn_r101_voc-to-watercolor.py
- Name: source-only_faster-rcnn_r101_voc-to-comic
  In Collection: Source-only
  Config: configs/source_only/source-only_faster-rcnn_r101_voc-to-comic.py
- Name: source-only_faster-rcnn_r50-fpn_cityscapes-to-foggy
  In Collection: Source-only
  Config: configs/source_only/source-only_faster-rcnn_r50-fpn_cityscapes-to-foggy.py
- Name: source-only_faster-rcnn_vit-small_cityscapes-to-foggy
  In Collection: Source-only
  Config: configs/source_only/source-only_faster-rcnn_vit-small_cityscapes-to-foggy.py
- Name: source-only_faster-rcnn_vit-base_cityscapes-to-foggy
  In Collection: Source-only
  Config: configs/source_only/source-only_faster-rcnn_vit-base_cityscapes-to-foggy.py
