"""A GPU for machines that have none, so that the CUDA paths are tested everywhere.

Its tensors say ``cuda:0`` to torch itself, so CUDA's autocast, the loss scaler and every ``is_cuda`` branch are real.
Their bytes lie in host memory, and each operator runs on the CPU once it has passed the checks that CUDA would make.
It needs a CUDA build of torch and leans on its private functions. It shows nothing of cuDNN, NCCL or speed.
"""

import ctypes
import sys
from pathlib import Path

import torch
import torch._dynamo  # on import it would ask the pretend GPU's driver
import torchvision  # noqa: F401
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

GPU = torch.device('cuda', 0)
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
PRODUCTS = ('mm', 'bmm', 'addmm', 'baddbmm', 'convolution', 'convolution_backward')
ONLY_METADATA = ('set_', 'is_same_size', '_unsafe_view', '_has_compatible_shallow_copy_type')


def is_possible():
    needs = hasattr(torch._C, '_ensureCUDADeviceGuardSet') and sys.platform == 'linux'
    return needs and torch.backends.cuda.is_built() and not torch.cuda.is_available()


def relabel(memory, device):
    """The same bytes as a storage of another device, which keeps them alive."""
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), device, memory.nbytes())
    storage.owner = memory
    return storage


def upload(tensor):
    storage = relabel(tensor.untyped_storage(), GPU)
    facts = dict(dtype=tensor.dtype, size=tensor.size(), stride=tensor.stride(), storage_offset=tensor.storage_offset())
    return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(facts, storage)


def download(tensor):
    alias = torch.tensor([], dtype=tensor.dtype)
    return alias.set_(tensor.untyped_storage().owner, tensor.storage_offset(), tensor.size(), tensor.stride())


def refuse_what_cuda_refuses(operator, name, args, tensors):
    if name in PRODUCTS and any(tensor.dtype != tensors[0].dtype for tensor in tensors):
        raise RuntimeError(f'{operator} has operands of different types')
    if operator.namespace == 'torchvision' and tensors[0].dtype == torch.bfloat16:
        raise RuntimeError(f'{operator} has no CUDA kernel for bfloat16')
    if 'copy' in name or not any(tensor.is_cuda for tensor in tensors):
        return
    on_host = [tensor for tensor in tensors if tensor.is_cpu]
    if name.strip('_').startswith('index') and 'select' not in name and 'add' not in name and args[0].is_cuda:
        on_host = [tensor for tensor in on_host if tensor.is_floating_point() and tensor.numel() > 1]  # not indices
    elif name not in ('stack', 'cat') and not (name.endswith('_') and on_host and on_host[0] is args[0]):
        on_host = [tensor for tensor in on_host if tensor.ndim]  # a scalar may come along
    if on_host:
        raise RuntimeError(f'Expected all tensors to be on the same device, in {operator}')


class PretendCuda(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.generator = torch.Generator()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        leaves, structure = pytree.tree_flatten((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        wanted = [leaf.type for leaf in leaves if isinstance(leaf, torch.device)]
        if name in ONLY_METADATA or not ('cuda' in wanted or any(tensor.is_cuda for tensor in tensors)):
            return operator(*args, **kwargs)
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), COMPOSITE):
            with self:  # inference mode hands such operators over undivided
                return operator._op_dk(COMPOSITE, *args, **kwargs)
        if operator.is_view or (torch.Tag.inplace_view in operator.tags and not name.startswith('resize')):
            return operator(*args, **kwargs)
        refuse_what_cuda_refuses(operator, name, args, tensors)

        stand_ins = [self.stand_in(leaf) for leaf in leaves]
        originals = {id(stand_in): leaf for stand_in, leaf in zip(stand_ins, leaves, strict=True)}

        def returned(result):
            if id(result) not in originals:
                return result if 'cpu' in wanted else upload(result)
            original = originals[id(result)]
            if original.is_cuda and (original.data_ptr() != result.data_ptr() or original.shape != result.shape):
                original.set_(
                    relabel(result.untyped_storage(), GPU), result.storage_offset(), result.shape, result.stride()
                )
            return original

        results = self.run(operator, name, *pytree.tree_unflatten(stand_ins, structure))
        return pytree.tree_map_only(torch.Tensor, returned, results)

    @staticmethod
    def stand_in(leaf):
        if isinstance(leaf, torch.Tensor):
            return download(leaf) if leaf.is_cuda else leaf
        return torch.device('cpu') if isinstance(leaf, torch.device) else leaf

    def run(self, operator, name, args, kwargs):
        if name in PRODUCTS:  # tensor cores sum in float32, and oneDNN mishandles narrow channels-last convolutions
            wide = operator(
                *pytree.tree_map_only(torch.Tensor, lambda own: torch.empty(own.shape).copy_(own), args), **kwargs
            )
            return pytree.tree_map_only(torch.Tensor, lambda own: own.to(args[0].dtype), wide)
        if name in ('_softmax', '_log_softmax') and args[2]:  # only CUDA widens the input itself
            return operator(args[0].float(), args[1], False)
        if name.endswith('softmax_backward_data'):
            return operator(args[0], args[1], args[2], args[0].dtype).to(args[3])
        if torch.Tag.nondeterministic_seeded in operator.tags:
            with torch.random.fork_rng(devices=[]):
                torch.set_rng_state(self.generator.get_state())
                drawn = operator(*args, **kwargs)
                self.generator.set_state(torch.get_rng_state())
            return drawn
        result = operator(*args, **kwargs)
        if 'empty' in name.split('_') and result.is_floating_point():  # a GPU hands out stale memory
            result.fill_(float('nan'))
        return result


def claim_a_context():
    """Autograd asks the driver whether the GPU has a context, through a C++ method that no Python name stands for."""
    get_hooks = ctypes.CDLL(
        str(Path(torch.__file__).with_name('lib') / 'libtorch_cpu.so')
    )._ZN2at6detail12getCUDAHooksEv
    get_hooks.restype = ctypes.c_void_p
    pointer = ctypes.c_void_p.from_address(get_hooks())  # to the object's virtual methods
    ahead, step = 2, ctypes.sizeof(ctypes.c_void_p)  # its type's description lies ahead of them
    methods = (ctypes.c_void_p * 128)()
    ctypes.memmove(methods, pointer.value - ahead * step, ctypes.sizeof(methods))
    yes = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_int8)(lambda *_: True)
    methods[ahead + 4] = ctypes.cast(yes, ctypes.c_void_p)  # hasPrimaryContext is the fifth
    pointer.value = ctypes.addressof(methods) + ahead * step
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([methods, yes]))  # C++ may call it until the process ends


def install():
    """For the rest of the process, which must not have imported mmengine yet."""
    mode = PretendCuda()
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    claim_a_context()
    torch.autograd.set_multithreading_enabled(False)
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)

    def answering(value):
        return lambda *args, **kwargs: value

    vars(torch.cuda).update(
        dict.fromkeys(['_lazy_init', 'synchronize', 'set_device', 'reset_peak_memory_stats'], answering(None)),
        is_available=answering(True),
        is_bf16_supported=answering(True),
        is_current_stream_capturing=answering(False),
        device_count=answering(1),
        current_device=answering(0),
        max_memory_allocated=answering(0),
        get_device_name=answering('a pretend GPU'),
        get_device_capability=answering((8, 0)),
        manual_seed=mode.generator.manual_seed,
        manual_seed_all=mode.generator.manual_seed,
        get_rng_state=lambda device=None: mode.generator.get_state(),
        set_rng_state=lambda state, device=None: mode.generator.set_state(state),
    )
    torch.accelerator.current_accelerator = answering(None)
    restore = lambda memory, location: relabel(memory, GPU) if location.startswith('cuda') else None  # noqa: E731
    torch.serialization.register_package(5, answering(None), restore)
    clone = torch.UntypedStorage.clone
    torch.UntypedStorage.clone = lambda own: relabel(clone(own.owner), GPU) if own.is_cuda else clone(own)
    mode.__enter__()
