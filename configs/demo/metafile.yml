Collections:
- Name: Demo
  README: configs/demo/README.md
Models:
- Name: ssa-da_faster-rcnn_r18_demo
  In Collection: Demo
  Config: configs/demo/ssa-da_faster-rcnn_r18_demo.py
- Name: source-only_faster-rcnn_r18_demo
  In Collection: Demo
  Config: configs/demo/source-only_faster-rcnn_r18_demo.py
