# The default on a CPU: DINOv2-S, which sees each of 900 views once, and 2 + 2 views in a step.
_base_ = [
    '../detectors/faster-rcnn_vit-small.py',
    '../datasets/fixed-views.py',
    '../schedules/adamw-vit.py',
    '../runtime.py',
]

model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model)
train_dataloader = dict(
    batch_size=4, dataset=dict(views=dict(source=dict(count=900, side=320), target=dict(count=200, side=320)))
)
val_evaluator = test_evaluator = dict(rule='coco')

for dataset in (
    _base_.train_dataloader.dataset.source,
    _base_.train_dataloader.dataset.target,
    _base_.val_dataloader.dataset,
    _base_.test_dataloader.dataset,
):
    next(step for step in dataset.pipeline if step.type == 'Resize').scale = (384, 384)
del dataset
