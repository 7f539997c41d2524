"""torch's operators on whole lists of tensors, which launch one kernel for all, have only private names."""

import torch

copy_, lerp_, norm = torch._foreach_copy_, torch._foreach_lerp_, torch._foreach_norm
