# The default on a CPU: DINOv2-S, which sees each view once, and 2 + 2 views in a step.
_base_ = [
    '../detectors/faster-rcnn_vit-small.py',
    '../datasets/loaders.py',
    '../views/vit-small.py',
    '../schedules/adamw-vit.py',
    '../runtime.py',
]

model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model)
train_dataloader = dict(batch_size=4, dataset=dict(views=_base_.pop('views')))
val_evaluator = test_evaluator = dict(rule='coco')

for dataset in (
    _base_.train_dataloader.dataset.source,
    _base_.train_dataloader.dataset.target,
    _base_.val_dataloader.dataset,
    _base_.test_dataloader.dataset,
):
    next(step for step in dataset.pipeline if step.type == 'Resize').scale = (384, 384)
del dataset
