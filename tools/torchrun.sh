#!/usr/bin/env bash
# Usage: torchrun.sh SCRIPT RANKS [ARGUMENTS]. Starts a script of this folder on RANKS processes of this node.
set -euo pipefail

exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" --nproc_per_node="$2" \
    --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
    "$(dirname "$0")/$1" "${@:3}" --launcher pytorch
