import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_sim.models.procedural_texture import create_arcs, create_strokes, draw_strokes
from ridgelight_sim.rendering.height_field import Grid


@given(st.floats(0.1, 0.5), st.floats(0.3, 2))
def test_draw_strokes_any_pitch_preserves_cross_section_area(pitch, sigma):
    grid = Grid.from_bounds(-30, 30, -10, 10, pitch)
    section = draw_strokes(create_strokes(create_arcs([0, 0], 0, 50, 0), sigma, -1), grid)[
        :, grid.find_nearest_index(0, 0)[1]
    ]
    assert section.sum() * pitch == pytest.approx(-3 * sigma * 32 / 35, rel=0.05)
