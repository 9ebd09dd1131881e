"""Every CPU's tile, whichever CPU runs the tests."""

import numpy as np
import pytest
from llvmlite import binding, ir

from fastmetrics.core.intrinsics import I8, I32, I64
from fastmetrics.search import tiles
from fastmetrics.search.tiles import TILES
from tests.face import samples
from tests.search import samples as attacks
from tests.search.bounds import assert_bound_holds, marked

TARGETS = {
    "avx512-paired": ("x86_64", "+avx512vnni,+avx512bw,+avx512vl", "vpdpbusd"),
    "avx512-vnni": ("x86_64", "+avx512vnni,+avx512bw,+avx512vl", "vpdpbusd"),
    "avx-vnni": ("x86_64", "+avxvnni,+fma", "vpdpbusd"),
    "neon-dot": ("aarch64", "+neon", "sdot"),
}


def plain_dots(unsigned_rows):
    """A byte dot product in plain IR, as the makers' manuals define it."""

    def add_dots(builder, total, rows, probe):
        count = 4 * total.type.count
        narrow, wide = ir.VectorType(I8, count), ir.VectorType(I32, count)
        rows = (builder.zext if unsigned_rows else builder.sext)(builder.bitcast(rows, narrow), wide)
        products = builder.mul(rows, builder.sext(builder.bitcast(probe, narrow), wide))
        for byte in range(4):
            total = builder.add(
                total, builder.shuffle_vector(products, products, total.type(list(range(byte, count, 4))))
            )
        return total

    return add_dots


@pytest.mark.parametrize("name", TARGETS)
def test_the_bound_holds_with_the_instruction_emulated(name, monkeypatch):
    emulated = f"emulated {name}"
    monkeypatch.setitem(TILES, emulated, TILES[name]._replace(add_dots=plain_dots(TARGETS[name][2] == "vpdpbusd")))
    levels = TILES[name].probe_levels, TILES[name].row_levels
    vectors = samples.embeddings("normal", np.random.default_rng(0), 300, 130)
    for probes, gallery in (attacks.tight(1, *levels), attacks.tight(2, *levels), (vectors[:49], vectors[49:])):
        assert_bound_holds(emulated, probes, gallery, "cosine")
    for size in (0, 126):
        assert not marked(emulated, vectors[:49], vectors[49:], np.full(49, 0.6), "cosine", size).any()


@pytest.mark.parametrize("name", TARGETS)
def test_it_compiles_to_its_instruction(name):
    architecture, features, instruction = TARGETS[name]
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    if binding.get_default_triple().split("-")[0] != architecture:
        pytest.skip("llvmlite has no assembly parser for another architecture")
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.ArrayType(I64, 7)]), "tile")
    builder = ir.IRBuilder(function.append_basic_block())
    tiles._Emitter(TILES[name], builder, function.args[0]).write_marks()
    builder.ret_void()
    machine = binding.Target.from_default_triple().create_target_machine(features=features)
    assembly = machine.emit_assembly(binding.parse_assembly(str(module)))
    assert assembly.count(instruction) == TILES[name].probes * TILES[name].vectors * (1 + TILES[name].paired)
