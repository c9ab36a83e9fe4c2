from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from thoraxnet.common.loading.frame_index import FrameIndex
from thoraxnet.common.loading.sampling import TrainingSampler, evaluation_picks


def index_of(counts):
    """Frame `f` of case `c` is in slot `10 * c + f + 1`, in either mode."""
    counts = np.array(counts)
    slots = [10 * c + f + 1 for c, modes in enumerate(counts) for n in modes for f in range(n)]
    starts = counts.cumsum().reshape(counts.shape) - counts
    return FrameIndex(counts, starts, np.array([*slots, 0]), [[str(c)] for c in range(len(counts))])


def test_each_epoch_draws_one_frame_of_each_mode_anew():
    sampler = TrainingSampler(index_of([[3, 2]] * 7), np.arange(1, 6), batch_size=2, seed=0)
    drawn = Counter()
    for epoch in range(300):
        sampler.set_epoch(epoch)
        cases = np.concatenate([pick.cases for pick in sampler])
        slots = np.concatenate([pick.slots for pick in sampler])
        assert sorted(cases) == [1, 2, 3, 4, 5]
        assert (slots // 10 == cases[:, None]).all()
        drawn.update(map(tuple, slots % 10))
    assert len(drawn) == 6
    np.testing.assert_allclose(list(drawn.values()), 250, atol=50)


def test_a_missing_mode_is_filled_from_training_cases_only():
    (pick,) = TrainingSampler(index_of([[1, 0], [1, 1], [1, 1]]), np.arange(2), 8, seed=0)
    assert list(pick.slots[:, 1]) == [11, 11]


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 4))
def test_processes_take_as_many_steps_and_cover_every_case(count, batch_size, processes):
    index, cases = index_of([[2, 1]] * count), np.arange(count)
    for make in (
        lambda rank: TrainingSampler(index, cases, batch_size, 0, rank=rank, processes=processes),
        lambda rank: evaluation_picks(index, cases, 5, batch_size, rank, processes),
    ):
        shares = [make(rank) for rank in range(processes)]
        assert {len(list(share)) for share in shares} == {len(shares[0])}
        assert {case for share in shares for pick in share for case in pick.cases} == set(cases)


def test_five_draws_show_every_frame_and_one_serves_a_single_frame():
    (pick,) = evaluation_picks(index_of([[3, 0], [1, 1]]), np.arange(2), 5, batch_size=32)
    assert list(pick.cases) == [0, 0, 0, 0, 0, 1]
    assert sorted(Counter(pick.slots[:5, 0]).values()) == [1, 2, 2]
    assert not pick.slots[:5, 1].any()
