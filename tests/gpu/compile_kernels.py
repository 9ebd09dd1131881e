"""Compile every kernel for one architecture, which needs no GPU. Prints each one's PTX, by name, as JSON."""

import json
import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from fastmetrics.search.gpu import exact, screen, survivors
from fastmetrics.search.gpu.language import FUSED, UNFUSED

# In order: the type of each argument, or the value of a constant.
ARGUMENTS = {
    exact.norms_kernel: ["*bf16", "i32", "*fp64", 515, 32],
    exact.scores_kernel: ["*fp64", "*fp32", "*i32", "*i32", "i32", "*fp64", 0, 515, 32],
    screen.quantise_kernel: ["*fp16", "*i32", "i32", "*fp64", "*fp64", "*i8", "*fp32", "*fp64", 0, 515, 8],
    screen.mark_kernel: ["*i8", "*fp32", "*i8", "*fp32", "*i32", 512],
    screen.list_kernel: ["*i32", "i32", "i32", "*i32", "i32", "*i32", "*i32", "i32", "*i64", 1024],
    survivors.keep_kernel: [
        *["*i32", "*i32", "*fp64", "i32", "*fp64", "*i32", "*i32", "*fp64", "*i64"],
        *["*i32", "*i32", "*i32", "*fp64", "i32", 512],
    ],
}
LAUNCHES = {exact.norms_kernel: UNFUSED, exact.scores_kernel: UNFUSED, screen.mark_kernel: screen.MARK_LAUNCH}


def ptx(kernel, architecture):
    given = dict(zip(kernel.arg_names, ARGUMENTS[kernel], strict=True))
    constants = {name: value for name, value in given.items() if not isinstance(value, str)}
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(given.values()) if str(kind).startswith("*")}
    source = ASTSource(kernel, given | dict.fromkeys(constants, "constexpr"), constants, aligned)
    options = LAUNCHES.get(kernel, FUSED)
    return triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options).asm["ptx"]


if __name__ == "__main__":
    print(json.dumps({kernel.__name__: ptx(kernel, int(sys.argv[1])) for kernel in ARGUMENTS}))
