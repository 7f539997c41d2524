Collections:
- Name: Teacher
  README: configs/teacher/README.md
Models:
- Name: teacher_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: Teacher
  Config: configs/teacher/teacher_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: teacher_faster-rcnn_r50-fpn_cityscapes-to-foggy
  In Collection: Teacher
  Config: configs/teacher/teacher_faster-rcnn_r50-fpn_cityscapes-to-foggy.py
- Name: teacher_faster-rcnn_vgg16_sim10k-to-cityscapes
  In Collection: Teacher
  Config: configs/teacher/teacher_faster-rcnn_vgg16_sim10k-to-cityscapes.py
- Name: teacher_faster-rcnn_vgg16_kitti-to-cityscapes
  In Collection: Teacher
  Config: configs/teacher/teacher_faster-rcnn_vgg16_kitti-to-cityscapes.py
- Name: teacher_faster-rcnn_r101_voc-to-clipart
  In Collection: Teacher
  Config: configs/teacher/teacher_faster-rcnn_r101_voc-to-clipart.py
- Name: teacher_faster-rcnn_r101_voc-to-watercolor
  In Collection: Teacher
  Config: configs/teacher/teacher_faster-rcnn_r101_voc-to-watercolor.py
