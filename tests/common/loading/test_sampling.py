from collections import Counter
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from thoraxnet.common.formats.augmentation import Balance
from thoraxnet.common.loading.balance import BalancedEpochs
from thoraxnet.common.loading.inputs import FrameIndex
from thoraxnet.common.loading.sampling import TrainingSampler, evaluation_batches


def epochs_of(cases, labels=None, balance=None):
    labels = np.arange(cases.max() + 1) % 2 if labels is None else labels
    return BalancedEpochs(SimpleNamespace(targets=labels), cases, balance or Balance())


def index_of(counts):
    """Frame `f` of case `c` is in slot `10 * c + f + 1`, in either mode."""
    counts = np.array(counts)
    slots = [10 * c + f + 1 for c, modes in enumerate(counts) for n in modes for f in range(n)]
    starts = counts.cumsum().reshape(counts.shape) - counts
    return FrameIndex(counts, starts, np.array([*slots, 0]), [[str(c)] for c in range(len(counts))])


def test_each_epoch_draws_one_frame_of_each_mode_anew():
    sampler = TrainingSampler(
        index_of([[3, 2]] * 7), epochs_of(np.arange(1, 6)), batch_size=2, seed=0
    )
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
    (pick,) = TrainingSampler(
        index_of([[1, 0], [1, 1], [1, 1]]), epochs_of(np.arange(2)), 8, seed=0
    )
    assert list(pick.slots[:, 1]) == [11, 11]


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 4))
def test_processes_take_as_many_steps_and_cover_every_case(count, batch_size, processes):
    index, cases = index_of([[2, 1]] * count), np.arange(count)
    for make in (
        lambda rank: TrainingSampler(
            index, epochs_of(cases), batch_size, 0, rank=rank, processes=processes
        ),
        lambda rank: evaluation_batches(index, cases, 5, batch_size, rank, processes),
    ):
        shares = [make(rank) for rank in range(processes)]
        assert {len(list(share)) for share in shares} == {len(shares[0])}
        assert {case for share in shares for pick in share for case in pick.cases} == set(cases)


def test_five_draws_show_every_frame_and_one_serves_a_single_frame():
    (pick,) = evaluation_batches(index_of([[3, 0], [1, 1]]), np.arange(2), 5, batch_size=32)
    assert list(pick.cases) == [0, 0, 0, 0, 0, 1]
    assert sorted(Counter(pick.slots[:5, 0]).values()) == [1, 2, 2]
    assert not pick.slots[:5, 1].any()


@given(st.integers(1, 9), st.integers(10, 60))
def test_oversampling_balances_the_training_cases_and_no_others(positives, negatives):
    labels = np.array([1] * positives + [0] * negatives + [1] * 5)
    epochs = epochs_of(np.arange(positives + negatives), labels, Balance(oversample=1))
    counts = np.bincount(epochs.draw(np.random.default_rng(0))[0], minlength=len(labels))
    assert counts[:positives].sum() == negatives == len(epochs) / 2
    assert np.ptp(counts[:positives]) <= 1
    assert counts[positives:].tolist() == [1] * negatives + [0] * 5


def test_undersampling_keeps_another_share_each_epoch():
    epochs = epochs_of(np.arange(30), np.arange(30) < 6, Balance(undersample=0.5))
    first, second = (set(epochs.draw(np.random.default_rng(seed))[0]) for seed in (0, 1))
    assert len(first) == len(second) == 18
    assert first != second
    assert first & second >= set(range(6))


def test_even_batches_leave_no_small_last_one():
    index, epochs = index_of([[1]] * 67), epochs_of(np.arange(67))
    for even, sizes in {False: [32, 32, 3], True: [23, 22, 22]}.items():
        assert [
            len(pick.cases) for pick in TrainingSampler(index, epochs, 32, 0, even=even)
        ] == sizes
