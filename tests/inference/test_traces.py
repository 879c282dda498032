import jax
import numpy as np

from gunet_jax.inference.traces import with_kept_trace


def test_a_function_is_traced_once_for_each_setting_and_damage_heals(tmp_path):
    traced = []

    def scale(factor, arrays):
        traced.append(factor)
        return factor * arrays["x"]

    def as_a_new_run(factor, size):
        program = jax.jit(with_kept_trace(scale, (0,), tmp_path), static_argnums=0)
        result = program(factor, {"x": np.ones(size, np.float32)})
        np.testing.assert_array_equal(result, np.full(size, factor))

    for factor, size in [(2, 4), (2, 4), (3, 4), (2, 5), (3, 4)]:
        as_a_new_run(factor, size)
    assert traced == [2, 3, 2]
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    as_a_new_run(3, 4)
    as_a_new_run(3, 4)
    assert traced == [2, 3, 2, 3]
