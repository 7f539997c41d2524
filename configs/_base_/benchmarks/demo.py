# Clear weather to fog, on scenes that are drawn into data/demo_scenes on first use.
_base_ = '../presets/tiny.py'

classes = ['car', 'person', 'tree']
model = dict(detector=dict(roi_head=dict(bbox_head=dict(num_classes=len(classes)))))
train_dataloader = dict(
    dataset=dict(
        source=dict(type='DemoDomain', split='clear', classes=classes), target=dict(type='DemoDomain', split='fog')
    )
)
val_dataloader = test_dataloader = dict(dataset=dict(type='DemoDomain', split='fog-test', classes=classes))
train_cfg = dict(max_iters=400)
del classes
