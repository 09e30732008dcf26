from xml.etree import ElementTree

import numpy as np
import pytest

from institution_node.course_teams.patterns.tsne import draw, embed


def test_neighbours_stay_neighbours_however_small_the_differences():
    group = np.arange(60) % 3
    noise = np.random.default_rng(0).normal(size=(60, 70))
    vectors = 5 + 1e-5 * (noise + 20 * np.eye(70)[group])
    points = embed(vectors, seed=42, iterations=400, perplexity=60)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert (group[distances.argsort(1)[:, 1]] == group).all()
    assert (points == embed(vectors, seed=42, iterations=400, perplexity=60)).all()


@pytest.mark.parametrize("vectors", [np.ones((20, 8)), np.eye(2), np.zeros((0, 8))])
def test_vectors_with_nothing_to_map_are_one_point(vectors):
    assert np.array_equal(embed(vectors, seed=0), np.zeros((len(vectors), 2)))


def test_each_group_has_its_own_marks_and_its_name_stays_text():
    names = ["<script>", *(f"course {n}" for n in range(34))]
    svg = ElementTree.fromstring(draw(np.eye(35)[:, :2], names, title="a & b", order=names))
    assert [text.text for text in svg.findall("{*}text")] == names
    assert (
        len({(key.get("d"), key.get("fill")) for key in svg.findall("{*}path[@transform]")}) == 35
    )
