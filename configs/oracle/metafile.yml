Collections:
- Name: Oracle
  README: configs/oracle/README.md
Models:
- Name: oracle_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: Oracle
  Config: configs/oracle/oracle_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: oracle_faster-rcnn_vgg16_sim10k-to-cityscapes
  In Collection: Oracle
  Config: configs/oracle/oracle_faster-rcnn_vgg16_sim10k-to-cityscapes.py
- Name: oracle_faster-rcnn_vgg16_kitti-to-cityscapes
  In Collection: Oracle
  Config: configs/oracle/oracle_faster-rcnn_vgg16_kitti-to-cityscapes.py
- Name: oracle_faster-rcnn_r101_voc-to-clipart
  In Collection: Oracle
  Config: configs/oracle/oracle_faster-rcnn_r101_voc-to-clipart.py
- Name: oracle_faster-rcnn_r101_voc-to-watercolor
  In Collection: Oracle
  Config: configs/oracle/oracle_faster-rcnn_r101_voc-to-watercolor.py
- Name: oracle_faster-rcnn_r101_voc-to-comic
  In Collection: Oracle
  Config: configs/oracle/oracle_faster-rcnn_r101_voc-to-comic.py
