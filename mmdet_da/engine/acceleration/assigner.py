"""Target assignment that never waits for the device. Shapes: G true boxes, P anchors or proposals."""

import torch
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from torch import Tensor


class UnsynchronisedAssigner(MaxIoUAssigner):
    """The same assignment as mmdet's, which reads a result back for each true box."""

    def assign_wrt_overlaps(self, overlaps: Tensor, gt_labels: Tensor) -> AssignResult:
        """``overlaps`` is (G, P). Each of the P gets its box's number from 1, 0 for background, or -1 to be ignored."""
        if not (overlaps.numel() and self.gt_max_assign_all and isinstance(self.neg_iou_thr, float)):
            return super().assign_wrt_overlaps(overlaps, gt_labels)
        best, nearest = overlaps.max(0)
        unmatched = ((best >= 0) & (best < self.neg_iou_thr)).long() - 1
        numbers = torch.where(best >= self.pos_iou_thr, nearest + 1, unmatched)
        if self.match_low_quality:  # each box also takes its own best, and a later box wins
            own_best = overlaps.amax(1, keepdim=True)
            claims = overlaps == own_best.masked_fill(own_best < self.min_pos_iou, torch.nan)
            order = torch.arange(1, len(overlaps) + 1, dtype=torch.int32, device=overlaps.device)
            claimant = (claims * order[:, None]).amax(0)
            numbers = torch.where(claimant > 0, claimant, numbers)
        labels = torch.where(numbers > 0, gt_labels[(numbers - 1).clamp(min=0)], -1)
        return AssignResult(num_gts=len(overlaps), gt_inds=numbers, max_overlaps=best, labels=labels)
