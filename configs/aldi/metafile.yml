Collections:
- Name: ALDI protocol
  README: configs/aldi/README.md
Models:
- Name: source-only_faster-rcnn_r50-fpn-aldi_cityscapes-to-foggy
  In Collection: ALDI protocol
  Config: configs/aldi/source-only_faster-rcnn_r50-fpn-aldi_cityscapes-to-foggy.py
- Name: teacher_faster-rcnn_r50-fpn-aldi_cityscapes-to-foggy
  In Collection: ALDI protocol
  Config: configs/aldi/teacher_faster-rcnn_r50-fpn-aldi_cityscapes-to-foggy.py
